name: nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  sessions:
    uses: ./.github/workflows/sessions.yml
    with:
      select: --tags nightly
  report:
    needs: sessions
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: .qa/nox
          merge-multiple: true
      - run: tools/run nox --session nightly-report
      - if: ${{ !cancelled() }}
        run: tools/run qa report markdown .qa/nox/nightly >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: nightly-report
          path: .qa/nox/nightly
          include-hidden-files: true
