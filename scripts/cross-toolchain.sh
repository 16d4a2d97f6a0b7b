# shellcheck shell=bash
# Sourced from the repository's root: puts a Rust from conda-forge on the path, with the standard libraries
# of the other targets and a linker for Arm.

cross_rust=1.94.0
cross_prefix=${ISOGPU_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/isogpu}/cross-$cross_rust
if [ ! -x "$cross_prefix/bin/aarch64-conda-linux-gnu-gcc" ]; then
  micromamba create --quiet --yes --prefix "$cross_prefix" --channel conda-forge \
    "rust=$cross_rust" rust-std-{x86_64-pc-windows-msvc,aarch64-apple-darwin,aarch64-unknown-linux-gnu}="$cross_rust" \
    gcc_linux-aarch64 sysroot_linux-aarch64=2.17 >&2
fi
export PATH="$cross_prefix/bin:$PATH"
export CARGO_TARGET_DIR="$PWD/target/cross"
