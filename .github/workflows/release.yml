name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The older Ubuntu keeps the glibc that the packages need low.
          - { platform: linux-x86_64, runner: ubuntu-22.04, check: --check }
          - { platform: linux-aarch64, runner: ubuntu-22.04-arm, check: --check }
          - { platform: macos-x86_64, runner: macos-15-intel }
          - { platform: macos-aarch64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 21
      - uses: haskell-actions/setup@v2
        with:
          ghc-version: "9.4"
      - run: MODERN_JDK=$JAVA_HOME ci/package ${{ matrix.check }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: platforms
      - run: ci/gather release platforms/*
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes release/*
        env:
          GH_TOKEN: ${{ github.token }}
