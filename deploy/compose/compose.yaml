# weir on its embedded model, with Redis, Prometheus and Grafana, for this machine alone:
#   WEIR_API_KEY=... WEIR_ADMIN_KEY=... docker compose -f deploy/compose/compose.yaml up
name: weir

services:
  weir:
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: cpu}
    environment:
      WEIR_CONFIG: /etc/weir/weir.yaml
      WEIR_REDIS_URL: redis://redis:6379/0
      WEIR_API_KEY: ${WEIR_API_KEY:?set it to a key of your choice, for clients}
      WEIR_ADMIN_KEY: ${WEIR_ADMIN_KEY:?set it to another key of your choice, for the dashboard at /ui}
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9090:9090
    volumes:
      - ./weir:/etc/weir:ro # The folder, so that weir sees a file that an editor has replaced.
      - models:/var/lib/weir
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    stop_grace_period: 35s # weir gives open streams 25.
    depends_on:
      redis: {condition: service_healthy}

  redis:
    image: redis:8-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory, 256mb, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 5s}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9091:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/weir/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:13.2.3
    environment:
      # Nothing is kept, so there is no account: anyone on this machine may look.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/weir.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/weir.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/weir.yaml:ro
      - ../helm/weir/files/dashboard.json:/etc/grafana/dashboards/weir.json:ro
    depends_on: [prometheus]

volumes:
  models:
  prometheus:
  redis:
