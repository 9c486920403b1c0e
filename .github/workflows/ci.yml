name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # Advisories appear without a commit.
    - cron: "17 4 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # Lints and the firmware's budgets change with the compiler.
  RUSTUP_TOOLCHAIN: "1.95.0"
  CARGO_INCREMENTAL: "0"
  CARGO_PROFILE_DEV_DEBUG: "false"

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The released commits.
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      # The crates link to their licences and pages, and tests compare text with the pages'.
      - run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --workspace

  miri:
    strategy:
      fail-fast: false
      matrix:
        flags: ["", -Zmiri-tree-borrows]
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      RUSTUP_TOOLCHAIN: nightly
      MIRIFLAGS: ${{ matrix.flags }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install nightly --profile minimal --component miri,rust-src
      - run: cargo miri test -p anysem-core --tests
      - run: MIRIFLAGS="$MIRIFLAGS -Zmiri-many-seeds=0..32" cargo miri test -p anysem-core --test semaphore every_kind_of_wait

  # Users install from main, so a change that breaks its API must raise the version.
  semver:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      RUSTUP_TOOLCHAIN: stable
      BASELINE: ${{ github.event.pull_request.base.sha || github.event.before }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: rustup toolchain install stable --profile minimal
      - run: cargo install --locked cargo-semver-checks
      - run: cargo semver-checks --workspace --baseline-rev "$BASELINE"

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/manifests advisories
