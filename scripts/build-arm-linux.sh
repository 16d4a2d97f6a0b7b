#!/usr/bin/env bash
# Builds isogpu on x86-64 Linux for 64-bit Arm Linux, against glibc 2.17, so that it starts on anything
# from a Jetson Nano on. Prints the binary's path. Needs micromamba. Arguments go to cargo.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/cross-toolchain.sh

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-conda-linux-gnu-gcc
cargo build --locked --release --target aarch64-unknown-linux-gnu "$@"
echo "$CARGO_TARGET_DIR/aarch64-unknown-linux-gnu/release/isogpu"
