name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run

  wheels:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    strategy:
      matrix:
        arch: [x86_64, aarch64]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Every pinned dependency has a wheel for the image
        env:
          ARCH: ${{ matrix.arch }}
        run: >
          pip download --only-binary :all: --dest "$RUNNER_TEMP" -r requirements/runtime.txt
          --platform "manylinux2014_$ARCH" --platform "manylinux_2_28_$ARCH"

  e2e:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      matrix:
        helm: [v3.19.0, v4.2.0]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
        with:
          version: ${{ matrix.helm }}
      - uses: helm/kind-action@v1.14.0
        with:
          version: v0.31.0
          kubectl_version: v1.34.3
          install_only: true
      - name: The end-to-end suite
        run: |
          image=$(deploy/kind.sh --no-install)
          make e2e CONTEXT=kind-berth IMAGE="$image"
      - name: make kind, twice
        run: |
          make kind
          make kind
          helm --kube-context kind-berth --namespace berth-system test berth
      - if: failure()
        run: kind export logs --name berth "$RUNNER_TEMP/logs"
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-helm-${{ matrix.helm }}
          path: ${{ runner.temp }}/logs
