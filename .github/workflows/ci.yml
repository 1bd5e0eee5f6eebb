# A pull request is a stranger's code, so it runs on hosted runners only.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: ./.github/actions/make-room
      - uses: actions/cache@v5
        with:
          path: ~/.cache/guidecheck/kernels
          key: kernels-${{ hashFiles('reference/guiderail/engine/**') }}
      - run: bash .ci/run
