FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package muster

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libssl3 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group muster \
    && install --directory --owner muster --group muster --mode 700 /data
COPY --from=build /src/target/release/muster /usr/local/bin/muster
USER 10001
ENV MUSTER_DATA=/data MUSTER_HTTP=0.0.0.0:8080 MUSTER_MQTT=0.0.0.0:1883
VOLUME /data
EXPOSE 8080 1883
# Not /readyz: restarting Muster would not mend a service that is down.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD curl --fail --silent "http://127.0.0.1:${MUSTER_HTTP##*:}/healthz" \
    || curl --fail --silent --insecure "https://127.0.0.1:${MUSTER_HTTP##*:}/healthz"
ENTRYPOINT ["muster"]
CMD ["serve"]
