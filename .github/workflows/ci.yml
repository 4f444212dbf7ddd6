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
    name: ${{ matrix.command }} on ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", command: .ci/run}
          - {python: "3.11", command: make check-install EXTRAS=train}
          - {python: "3.14", command: make check-install EXTRAS=train}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Make room for torch's CUDA build, which is pip's default and also runs on a CPU
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Let bubblewrap make its namespaces
        if: matrix.command == '.ci/run'
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: ${{ matrix.command }}
        env:
          CHROMIUM: /usr/bin/google-chrome
