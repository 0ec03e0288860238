name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      # Only for running the arm64 binary. The build needs no emulation.
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Test
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 test --locked

      - name: Build the static binaries
        run: |
          docker buildx build --file Containerfile --platform linux/amd64,linux/arm64 \
            --build-arg "BUNDLE_UNPACKER_COMMIT=$GITHUB_SHA" --target binary --output built .

      - name: Check that each one runs and names this tag
        run: |
          for binary in built/*/bundle-unpacker; do
            test "$("$binary" --version)" = "bundle-unpacker ${GITHUB_REF_NAME#v} (${GITHUB_SHA:0:12})"
            "$binary" validate --strict tests/fixtures/demo
          done

      - name: Make the archives and their checksums
        run: |
          mkdir -p dist extras/completions
          cp CHANGELOG.md LICENSE README.md extras
          built/linux_amd64/bundle-unpacker man --output-dir extras/man
          for shell in bash fish zsh; do
            built/linux_amd64/bundle-unpacker completions "$shell" >"extras/completions/bundle-unpacker.$shell"
          done
          for arch in amd64 arm64; do
            tar --owner=0 --group=0 -czf "dist/bundle-unpacker-$GITHUB_REF_NAME-linux-$arch.tar.gz" \
              -C "$PWD/built/linux_$arch" bundle-unpacker -C "$PWD/extras" CHANGELOG.md LICENSE README.md man completions
          done
          cd dist && sha256sum -- *.tar.gz >SHA256SUMS

      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - name: Push the images
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          push=(docker buildx build --file Containerfile --platform "linux/amd64,linux/arm64"
            --output "type=registry,compression=gzip,compression-level=9"
            --build-arg "BUNDLE_UNPACKER_COMMIT=$GITHUB_SHA"
            --build-arg "SOURCE_URL=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY")
          "${push[@]}" --tag "$image" .
          "${push[@]}" --tag "$image-job" --target job .
          "${push[@]}" --tag "$image-with-opm" --target with-opm .

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
