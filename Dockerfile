# Weir and two examples, with no shell, run as a user with no rights.

FROM scratch AS base
# A new volume takes its owner from the folder that it is mounted on.
COPY --chown=65532:65532 deploy/image/ /
USER 65532:65532
WORKDIR /files
ENV PATH=/usr/local/bin WEIR_CREDENTIALS=/credentials/credentials.pem WEIR_DATA=/data
ENTRYPOINT ["weir"]

# The image from binaries that were built outside, which needs no other image.
FROM base AS prebuilt
COPY bin/image/weir /usr/local/bin/
COPY bin/image/wordcount bin/image/payments /examples/

FROM golang:1.26 AS build
ENV CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN ["go", "mod", "download"]
COPY . .
ARG VERSION=devel
RUN go build -trimpath -ldflags="-s -w -X main.version=$VERSION" -o /out/ ./cmd/weir ./examples/wordcount ./examples/payments

FROM base AS release
# Jobs need the authorities' certificates for TLS, and the time zones.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/go/lib/time/zoneinfo.zip /usr/share/
ENV ZONEINFO=/usr/share/zoneinfo.zip
COPY --from=build /out/weir /usr/local/bin/
COPY --from=build /out/wordcount /out/payments /examples/
