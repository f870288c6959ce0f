name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest runners, so that the library needs no newer glibc than most users have.
          - { os: ubuntu-22.04, platform: linux-x86_64, library: libhermes_issues.so }
          - { os: ubuntu-22.04-arm, platform: linux-aarch64, library: libhermes_issues.so }
          - { os: macos-latest, platform: macos-arm64, library: libhermes_issues.dylib }
          - { os: windows-latest, platform: windows-x86_64, library: hermes_issues.dll }
    runs-on: ${{ matrix.os }}
    permissions:
      contents: read
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: cargo xtask wheel --out dist
      - run: cp "target/release/$LIBRARY" "dist/$PLATFORM-$LIBRARY"
        shell: bash
        env:
          LIBRARY: ${{ matrix.library }}
          PLATFORM: ${{ matrix.platform }}
      - uses: actions/attest-build-provenance@v3
        with:
          subject-path: dist/*
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/*

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
