# A shared gateway on your own Redis, with the Prometheus Operator and Grafana.
# The Secret `weir` has the items redis-url, anthropic-key, support-bot-key and admin-key.
secret: weir
redis: {urlItem: redis-url}
autoscaling: {enabled: true}
monitoring:
  serviceMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
config:
  backends:
    gpu: {type: vllm, url: "http://vllm:8000"}
    claude: {type: anthropic, api_key: "${file:/run/secrets/weir/anthropic-key}"}
  models:
    chat:
      targets:
        - {backend: gpu, model: Qwen/Qwen3-8B}
        - {backend: claude, model: claude-sonnet-4-5}
  keys:
    support-bot:
      secret: "${file:/run/secrets/weir/support-bot-key}"
      requests_per_minute: 600
      budget: {tokens: 50000000, per: month}
    operator: {secret: "${file:/run/secrets/weir/admin-key}", admin: true}
