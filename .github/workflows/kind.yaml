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
    env:
      BUNDLE_CORPUS: ${{ github.workspace }}/corpus
    steps:
      - uses: actions/checkout@v4
      - name: Get OLM's CRDs
        uses: actions/checkout@v4
        with:
          repository: operator-framework/operator-lifecycle-manager
          sparse-checkout: deploy/chart/crds
          path: corpus/olm
      - name: Install what the tests run
        run: |
          ln -s olm/deploy/chart/crds corpus/olm-crds
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends docker-registry skopeo tinyproxy-bin apache2-utils
          go install github.com/google/go-containerregistry/cmd/crane@v0.21.6
          go env GOPATH | sed 's|$|/bin|' >>"$GITHUB_PATH"
      # The runner has docker, kind and kubectl, but no published bundles: their tests show as ignored.
      - run: e2e/kind
