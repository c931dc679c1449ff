model_list:
  - model_name: chat
    litellm_params:
      model: hosted_vllm/Qwen/Qwen3-8B
      api_base: http://gpu-a:8000/v1
      api_key: none
      temperature: 0.6
      extra_body: {chat_template_kwargs: {enable_thinking: false}}
      rpm: 600
  - model_name: chat
    litellm_params:
      model: openai/Qwen/Qwen3-8B
      api_base: http://gpu-b:8000/v1
      api_key: "a${b}"
      timeout: 90
  - model_name: modèle
    litellm_params:
      model: claude-sonnet-4-5
      api_key: os.environ/CLAUDE_KEY
    model_info:
      mode: chat
      input_cost_per_token: 0.000003
      output_cost_per_token: 1.5e-05
      supports_vision: true
  - model_name: "ollama/*"
    litellm_params: {model: "ollama_chat/*", api_base: "http://localhost:11434", num_ctx: 8192}
  - model_name: 4.10
    litellm_params: {model: azure/gpt-4, litellm_credential_name: eu}
  - model_name: voice
    litellm_params: {model: elevenlabs/scribe_v1, api_key: sk-secret}
credential_list:
  - credential_name: eu
    credential_values: {api_base: "https://eu.example.com", api_key: os.environ/AZURE_KEY, api_version: 2024-10-21}
environment_variables:
  AZURE_KEY: "007"
router_settings:
  routing_strategy: latency-based-routing
  num_retries: 0
  allowed_fails: 3
  fallbacks: [{chat: [modèle, voice]}]
  context_window_fallbacks: [{chat: [modèle]}]
  model_group_alias: {gpt-4o: chat}
litellm_settings:
  drop_params: true
  request_timeout: 600
  set_verbose: false
  cache: True
  cache_params: {type: redis, host: redis, password: "p@ss", ttl: 300}
  callbacks: [langfuse]
general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  database_url: postgresql://user:sk-secret@db/litellm
