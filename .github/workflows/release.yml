name: release

on:
  push:
    tags: ["v*"]
  schedule:
    - cron: "0 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    env:
      MAVEN_GROUP_ID: ${{ vars.MAVEN_GROUP_ID }}
      PROJECT_URL: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v6
      - run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
      - uses: actions/setup-node@v6
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v3
      - name: Allow the user namespaces in which the build folders are hidden
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ci/package --check
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
      - name: Tell the two source distributions apart, which have one name
        run: for file in haskell/*.tar.gz; do mv "$file" "${file%.tar.gz}-cabal.tar.gz"; done
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*.* ./*/*
        env:
          GH_TOKEN: ${{ github.token }}
