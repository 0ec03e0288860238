name: kind

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  smoke:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Install what the tests run
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends docker-registry skopeo tinyproxy-bin apache2-utils
          go install github.com/google/go-containerregistry/cmd/crane@v0.21.6
          go env GOPATH | sed 's|$|/bin|' >>"$GITHUB_PATH"
      # The runner has docker, kind, kubectl and jq, but no published bundles: their tests show as ignored.
      - run: e2e/kind
