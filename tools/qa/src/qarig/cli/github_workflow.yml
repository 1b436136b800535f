# Each pull request runs what qa.toml configures. The night repeats each suite, to find what is flaky.
# Known findings go in qa-baselines/SUITE.json: qa report baseline REPORT --out qa-baselines/SUITE.json
name: qa

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  QARIG: @SOURCE@

jobs:
  qa:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        suite: @SUITES@
        python: ${{ fromJSON(github.event_name == 'pull_request' && '["3.12"]' || '["3.11", "3.12", "3.13"]') }}
    env:
      SUITE: ${{ matrix.suite }}
      QA_REPEAT: ${{ github.event_name == 'pull_request' && '1' || '3' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install your project
        run: |
          if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
          if grep -qs '^\[project\]' pyproject.toml; then pip install -e .; fi
      - name: Install qarig
        run: pip install "$QARIG"
      - name: Run the suite
        run: |
          if [ -f "qa-baselines/$SUITE.json" ]; then export QA_BASELINE="qa-baselines/$SUITE.json"; fi
          qa all --suite "$SUITE" --out qa-report
      - name: Write the summary
        if: ${{ !cancelled() && hashFiles('qa-report/report.json') != '' }}
        run: qa report markdown qa-report >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: qa-${{ matrix.suite }}-${{ matrix.python }}
          path: qa-report
