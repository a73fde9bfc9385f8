# A tag such as v0.1.0 publishes the image and the archives. Each architecture builds on a machine of its own kind.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  # Nothing is pushed until the last release has been upgraded to this one.
  upgrade:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: helm/kind-action@v1
        with: {install_only: true, version: v0.31.0}
      - uses: azure/setup-helm@v4
      - run: cargo run --locked --bin russet-e2e last_release

  build:
    needs: upgrade
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Check that the tag is the version
        run: test "v$(cargo pkgid -p russet | sed 's/.*[@#]//')" = "$GITHUB_REF_NAME"
      - name: Build and push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-${{ matrix.architecture }}"
          scripts/build-image "$image"
          docker run --rm "$image" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"
      - run: scripts/build-archive
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: russet-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with: {merge-multiple: true}
      - name: Join the images under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - run: |
          sha256sum russet-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft russet-*.tar.gz SHA256SUMS
