# A tag such as v0.2.0 builds herdsim for each platform, and drafts a release with the archives.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: rustup update stable
      - run: cargo test --locked --test install -- --ignored the_packaged_crate_runs
      - run: scripts/dist
      - name: Check that the binary is of this tag, and simulates
        run: |
          test "$(target/dist/herdsim --version)" = "herdsim ${GITHUB_REF_NAME#v}"
          target/dist/herdsim sim fixed-vs-jittered --out "$RUNNER_TEMP/run"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist/*.tar.gz
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { merge-multiple: true }
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag ./*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
