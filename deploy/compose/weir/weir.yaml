# weir reloads this file when it changes. Its keys and its Redis come from compose.yaml.
backends:
  engine: {type: local}
models:
  local:
    targets: [{backend: engine, model: HuggingFaceTB/SmolLM2-360M-Instruct}]
  local-cached:
    cache_ttl: 300
    targets: [{backend: engine, model: HuggingFaceTB/SmolLM2-360M-Instruct}]
