# From the root of the project: docker build -f deploy/Dockerfile -t hrr:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --locked --release --package hrr && cp target/release/hrr /hrr

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /hrr /usr/local/bin/hrr
USER 65532:65532
ENTRYPOINT ["hrr"]
