# The bundled engine on two GPUs, as the model `qwen`. The Secret `weir` has the item app-key.
secret: weir
redis: {storage: 1Gi}
engine:
  enabled: true
  name: qwen
  model: Qwen/Qwen3-8B
  replicas: 2
  storage: 40Gi
  resources:
    requests: {memory: 24Gi}
config:
  keys:
    app: {secret: "${file:/run/secrets/weir/app-key}"}
