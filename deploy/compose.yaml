# Muster by itself: docker compose -f deploy/compose.yaml up
name: muster

services:
  muster:
    build: ..
    image: muster:0.1.0
    restart: unless-stopped
    stop_grace_period: 40s
    ports:
      - "127.0.0.1:8080:8080"
      - "1883:1883"
    volumes:
      - data:/data

volumes:
  data:
