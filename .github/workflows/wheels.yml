# Builds a wheel on each system, installs it, and tests it.
name: wheels
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
permissions:
  contents: read
jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    env:
      MACOSX_DEPLOYMENT_TARGET: "14.0" # as PyTorch's wheels have it
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.system }}-${{ matrix.python }}
          path: dist/*.whl
      - run: python -m pip install torch numpy pytest pytest-xdist dist/*.whl
      - run: ghostgpu doctor
      - run: >-
          python -m pytest -q --numprocesses 2 tests/acceptance tests/test_capture.py
          tests/test_races.py tests/test_distributed.py::test_every_collective
      - name: Test the C library
        if: ${{ !cancelled() }}
        run: |
          if [ "$RUNNER_OS" = macOS ]; then brew install cmocka; fi
          CPATH=/opt/homebrew/include scripts/test-core plain
