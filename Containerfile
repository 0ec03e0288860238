# docker build -f Containerfile .                      the image: one static binary on scratch
# docker build -f Containerfile --target with-opm .    the same binary, in front of the real opm
# docker build -f Containerfile --target binary -o . . the binary alone
#
# --platform takes linux/amd64 and linux/arm64. Both are compiled natively, with no emulation.

ARG OPM_IMAGE=quay.io/operator-framework/opm:v1.73.0

FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG BUILDARCH TARGETARCH
RUN case "$TARGETARCH" in \
      amd64) echo x86_64 ;; \
      arm64) echo aarch64 ;; \
      *) echo "no build for $TARGETARCH" >&2; exit 1 ;; \
    esac >/machine \
 && if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      rustup target add "$(cat /machine)-unknown-linux-gnu" \
      && apt-get update \
      && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi
WORKDIR /src
COPY . .
# What --version names.
ARG BUNDLE_UNPACKER_COMMIT
RUN machine=$(cat /machine) \
 && cargo rustc --locked --release --bin bundle-unpacker --target "$machine-unknown-linux-gnu" \
      -- -C target-feature=+crt-static -C linker="$machine-linux-gnu-gcc" \
 && install -D -t /image "target/$machine-unknown-linux-gnu/release/bundle-unpacker" \
 && install -D -m644 -t /image/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt \
 && install -d /image/bin \
 && ln -s ../bundle-unpacker /image/bin/opm

FROM scratch AS binary
COPY --from=build /image/bundle-unpacker /

FROM $OPM_IMAGE AS upstream

# OLM also runs `/bin/opm serve` from its --opmImage. Called as opm, our binary hands every command
# but `alpha bundle extract` to the opm.upstream beside it.
FROM upstream AS with-opm
COPY --from=upstream /bin/opm /bin/opm.upstream
COPY --from=build /image/bundle-unpacker /bin/opm

# e2e/image assembles this same image for the tests: change the two together.
FROM scratch
COPY --from=build /image /
ENV PATH=/bin
USER 65532:65532
ENTRYPOINT ["/bundle-unpacker"]
