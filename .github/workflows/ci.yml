name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    # tools/setup-r needs root on Debian 12. Keep the Python version equal to .python-version.
    container: python:3.14-bookworm
    steps:
      - uses: actions/checkout@v5
      - name: Let root run git in the checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      # A separate step, so that a failed installation fails the job and does not skip the R tests.
      - name: Install R
        run: tools/setup-r
      # The public data sets are not in the repository. An empty CI skips the tests that need them,
      # including the accuracy tests; pytest lists each skip.
      - name: Run the checks, without the public data
        run: CI='' .ci/run
