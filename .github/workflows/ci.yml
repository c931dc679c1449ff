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
    timeout-minutes: 45
    # Debian, because Ubuntu packages Chromium only as a snap.
    container:
      image: python:3.11-bookworm
      options: --init
    env:
      # torch's CPU build: the default one brings gigabytes of CUDA.
      PIP_FIND_LINKS: https://download.pytorch.org/whl/cpu/torch/
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The checks install weir from this history.
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Give the checkout to the container's user, or git refuses it
        run: chown -R "$(id -u)" .
      - run: .ci/run
