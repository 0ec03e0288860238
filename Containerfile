# docker build -f Containerfile --target job .         the image for Jobs and init containers
# docker build -f Containerfile .                      the full image, with every command
# docker build -f Containerfile --target with-opm .    the Job's program, in front of the real opm
# docker build -f Containerfile --target binary -o . . the full program alone
#
# --platform takes linux/amd64 and linux/arm64. Both are compiled natively, with no emulation.

# Debian with Rust, gcc and CA certificates. For another platform than its own, it needs rustup too.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-bookworm
ARG OPM_IMAGE=quay.io/operator-framework/opm:v1.73.0
# The URL of the repository, for a label.
ARG SOURCE_URL=""
# The commit, for a label and for --version.
ARG BUNDLE_UNPACKER_COMMIT=""
# A label cannot be read from a file, so the build checks this against Cargo.toml.
ARG VERSION=0.2.0

FROM --platform=$BUILDPLATFORM $BUILDER_IMAGE AS source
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
ARG BUNDLE_UNPACKER_COMMIT VERSION
RUN grep -qFx "version = \"$VERSION\"" Cargo.toml \
 || { echo "VERSION is $VERSION, which is not the version in Cargo.toml" >&2; exit 1; }
# What both images hold beside the program.
RUN install -D -m644 -t /image/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt \
 && install -d /image/bin \
 && ln -s ../bundle-unpacker /image/bin/opm

FROM source AS build-job
ARG BUNDLE_UNPACKER_COMMIT
# Empty for a debug build.
ARG PROFILE_FLAG=--release
RUN binary=$(MACHINE=$(cat /machine) bash e2e/static-binary --job $PROFILE_FLAG) \
 && install -t /image "$binary"

FROM source AS build-full
ARG BUNDLE_UNPACKER_COMMIT
ARG PROFILE_FLAG=--release
RUN binary=$(MACHINE=$(cat /machine) bash e2e/static-binary $PROFILE_FLAG) \
 && install -t /image "$binary"

FROM scratch AS binary
COPY --from=build-full /image/bundle-unpacker /

FROM $OPM_IMAGE AS upstream

# OLM also runs `/bin/opm serve` from its --opmImage. Called as opm, our binary hands every command
# but `alpha bundle extract` to the opm.upstream beside it.
FROM upstream AS with-opm
COPY --from=upstream /bin/opm /bin/opm.upstream
COPY --from=build-job /image/bundle-unpacker /bin/opm
ARG SOURCE_URL BUNDLE_UNPACKER_COMMIT VERSION
LABEL org.opencontainers.image.source="$SOURCE_URL" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$BUNDLE_UNPACKER_COMMIT" \
      org.opencontainers.image.licenses="Apache-2.0"

FROM scratch AS settings
ARG SOURCE_URL BUNDLE_UNPACKER_COMMIT VERSION
LABEL org.opencontainers.image.source="$SOURCE_URL" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$BUNDLE_UNPACKER_COMMIT" \
      org.opencontainers.image.licenses="Apache-2.0"
ENV PATH=/bin
USER 65532:65532
ENTRYPOINT ["/bundle-unpacker"]

FROM settings AS job
COPY --from=build-job /image /

FROM settings
COPY --from=build-full /image /
