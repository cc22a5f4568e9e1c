# Muster on Mosquitto, PostgreSQL, Redis and InfluxDB. See docs/deployment.md for the passwords.
name: muster-stack

x-service: &service
  restart: unless-stopped
  stop_grace_period: 40s

services:
  muster:
    <<: *service
    build: ..
    image: muster:0.1.0
    depends_on:
      postgres:
        condition: service_healthy
      mosquitto:
        condition: service_started
      redis:
        condition: service_started
      influxdb:
        condition: service_started
    environment:
      MUSTER_DATABASE_URL: postgres://muster:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/muster
      MUSTER_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis
      MUSTER_INFLUX_URL: http://muster:${INFLUX_PASSWORD:?set it in deploy/.env}@influxdb:8086
      MUSTER_BROKER_URL: mqtt://muster:${BROKER_PASSWORD:?set it in deploy/.env}@mosquitto:1884
      MUSTER_BROKER_ACCOUNTS: mosquitto
      MUSTER_PUBLIC_MQTT: "1883"
      # MUSTER_PUBLIC_MAPPINGS_PORT: "1885"
    ports:
      - "127.0.0.1:8080:8080"
    # For firmware images and simulations' files.
    volumes:
      - muster:/data

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.21
    environment:
      BROKER_PASSWORD: ${BROKER_PASSWORD}
    command:
      - sh
      - -ec
      - |
        accounts=/mosquitto/data/dynamic-security.json
        [ -f "$$accounts" ] || mosquitto_ctrl dynsec init "$$accounts" muster "$$BROKER_PASSWORD"
        chown mosquitto:mosquitto "$$accounts"
        exec mosquitto -c /etc/muster/mosquitto.conf
    ulimits:
      nofile: 65536
    ports:
      - "1883:1883"
      # With the listener for mappings in mosquitto.conf.
      # - "1885:1885"
    volumes:
      - ./mosquitto:/etc/muster:ro
      - mosquitto:/mosquitto/data

  postgres:
    <<: *service
    image: postgres:15.13-bookworm
    environment:
      POSTGRES_USER: muster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=muster]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data

  # Muster rebuilds what is in it, so it saves nothing.
  redis:
    <<: *service
    image: redis:7.2.7-bookworm
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]

  influxdb:
    <<: *service
    image: influxdb:1.11.8
    environment:
      INFLUXDB_ADMIN_USER: muster
      INFLUXDB_ADMIN_PASSWORD: ${INFLUX_PASSWORD}
      INFLUXDB_HTTP_AUTH_ENABLED: "true"
      INFLUXDB_HTTP_LOG_ENABLED: "false"
      INFLUXDB_REPORTING_DISABLED: "true"
    volumes:
      - influxdb:/var/lib/influxdb

volumes:
  muster:
  mosquitto:
  postgres:
  influxdb:
