# Every key of a released config, none at its default. Nothing connects to these addresses.
listen: 127.0.0.1:9001
backends:
  found: {type: auto, url: "http://127.0.0.1:9/v1"}
  gpu:
    type: vllm
    url: http://127.0.0.1:9/v1
    api_key: made-up-0123456789
    headers: {x-team: search}
    concurrency: 8
    queue: 9
    queue_timeout: 10
    health_interval: 11
    breaker_failures: 12
    breaker_cooldown: 13
  laptop: {type: llamacpp, url: "http://127.0.0.1:9"}
  desktop: {type: ollama, url: "http://127.0.0.1:9", num_ctx: 4096, keep_alive: 10m}
  host: {type: openai, url: "http://127.0.0.1:9/v1", api_key: made-up, relay: true}
  cloud: {type: azure, url: "http://127.0.0.1:9", api_key: made-up, api_version: 2024-10-21, relay: false}
  claude: {type: anthropic, url: "http://127.0.0.1:9", api_key: made-up, relay: false}
  vertex: {type: gemini, url: "http://127.0.0.1:9", project: demo, location: europe-west4}
  aws: {type: bedrock, url: "http://127.0.0.1:9", region: eu-west-1, profile: work}
  bundled:
    {type: local, device: cpu, dtype: float32, max_context: 512, cache_mib: 64, max_batch: 4, max_queue: 5, threads: 1}
  tape: {type: replay, path: /recordings}
models:
  chat:
    balance: prefix
    on_overflow: long
    cache_ttl: 60
    simulate_stream: true
    repairs: {stop_prefix: observe}
    targets:
      - backend: gpu
        model: Qwen/Qwen3-8B
        profile: house
        needs: [tools_in_prompt]
        priority: 1
        weight: 2
        price: {input: 1, output: 2, cached_input: 0.5}
  long: {targets: [{backend: claude, model: claude-sonnet-4-5, price: {input: 3}}]}
  "host/*": {balance: least_busy, targets: [{backend: host}]}
keys:
  app:
    secret: made-up-key-0123456789
    models: [chat, long]
    requests_per_minute: 60
    tokens_per_minute: 6000
    concurrency: 3
    budget: {money: 5, per: month}
  ops:
    secret: made-up-admin-0123456789
    admin: true
    budget: {tokens: 1000, per: day}
allow_anonymous: true
cors_origins: ["https://app.example"]
store:
  redis: redis://127.0.0.1:9/0
  cluster: true
  prefix: team
  timeout: 2
  budgets_when_down: refuse
  lease: 20
  memory_bytes: 1MiB
profiles:
  house:
    like: generic
    models: house-.*
    end_tokens: ["<|end|>"]
    soft_end_tokens: ["</s>"]
    headers: ["<|assistant|>"]
    bare_headers: ["assistant\n"]
    reasoning_tags: ["<hm>", "</hm>"]
    thinks: true
    always_thinks: true
    dialects: [hermes]
    result: "<result>{content}</result>"
    after_results: Go on.
    ignores_tools: true
    needs: [no_system_role]
repairs: {role_header: "off"}
timeouts: {connect: 1, first_event: 2, idle: 3, total: 4, client: 5}
keep_alive: {first: 6, every: 7}
retries: {count: 1, delay: 0.5, longest_delay: 2, budget: 0.1}
limits:
  open_requests: 100
  body_bytes: 2MiB
  json_depth: 64
  json_containers: 1000
  n: 4
  stops: 5
  stop_length: 6
  event_bytes: 3MiB
  reply_bytes: 4MiB
admin: {listen: "127.0.0.1:9002", capture: true}
recording: {folder: /recordings, max_bytes: 5MiB}
responses: {ttl: 600}
shutdown: {delay: 1, grace: 2}
