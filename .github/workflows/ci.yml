name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, devices: "vulkan,cpu" } # lavapipe
          - { os: macos-latest, devices: "metal,cpu" }
          - { os: windows-latest, devices: "dx12,cpu" } # WARP
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libvulkan1 mesa-vulkan-drivers
      - run: cargo test --locked
        env:
          ISOGPU_TEST_DEVICES: ${{ matrix.devices }}

  binary:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, container: "rust:1-bullseye" } # for glibc 2.31
          - { os: macos-latest, container: "" }
          - { os: windows-latest, container: "" }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --locked --release
      - uses: actions/upload-artifact@v4
        with:
          name: isogpu-${{ runner.os }}-${{ runner.arch }}
          path: |
            target/release/isogpu
            target/release/isogpu.exe

  binary-arm-linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/build-arm-linux.sh
        shell: bash -el {0}
      - uses: actions/upload-artifact@v4
        with:
          name: isogpu-Linux-ARM64
          path: target/cross/aarch64-unknown-linux-gnu/release/isogpu

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: auto
      - run: pip install dist/*.whl pytest scipy && python -m pytest python/tests
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ runner.os }}-${{ runner.arch }}
          path: dist
