name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 5 1,15 * *" # new releases of the dependencies can break what nobody changed

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      CYTOLABE_TEST_DATA: ${{ github.workspace }}/data # so no test of the published data can skip
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.11
            3.14
            3.12
      - uses: actions/cache@v4
        id: data
        with:
          path: data
          key: data-${{ hashFiles('benchmarks/data/*.py', 'src/cytolabe/datasets/*.py') }}
          restore-keys: data-
      - name: Build the published data
        if: steps.data.outputs.cache-hit != 'true'
        run: |
          python3 -m venv .venv
          .venv/bin/pip install --upgrade pip
          .venv/bin/pip install . --group data
          .venv/bin/python -m benchmarks.data data
      - name: Use the runner's Chrome, as Ubuntu's Chromium is a snap
        run: sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: .ci/run
