# Runs each nox session that a selection names as a job of its own.
name: sessions
on:
  workflow_call:
    inputs:
      select:
        description: nox's flags that select the sessions. Empty means the default ones.
        type: string
        default: ""
permissions:
  contents: read
jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      sessions: ${{ steps.list.outputs.sessions }}
    steps:
      - uses: actions/checkout@v5
      - id: list
        env:
          SELECT: ${{ inputs.select }}
        run: |
          read -ra flags <<< "$SELECT"
          sessions=$(tools/run nox --list --json "${flags[@]}" | jq -c '[.[].session] - ["nightly-report"]')
          echo "sessions=$sessions" >> "$GITHUB_OUTPUT"
  run:
    needs: list
    name: ${{ matrix.session }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        session: ${{ fromJSON(needs.list.outputs.sessions) }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.14
            3.13
            3.12
            3.11
      - if: startsWith(matrix.session, 'downstream') || matrix.session == 'kernel-redis' || matrix.session == 'workflows'
        uses: mamba-org/setup-micromamba@v2
      - env:
          SESSION: ${{ matrix.session }}
        run: tools/run nox --session "$SESSION"
      - if: ${{ !cancelled() && inputs.select != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: part-${{ strategy.job-index }}
          path: .qa/nox
          include-hidden-files: true
