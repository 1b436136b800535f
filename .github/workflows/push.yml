name: push
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  sessions:
    uses: ./.github/workflows/sessions.yml
