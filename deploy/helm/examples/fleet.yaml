# In front of your own vLLM pods, which have the label app=vllm. The Secret `weir` has the item app-key.
secret: weir
fleets:
  vllm: {selector: {app: vllm}, port: 8000}
ingress:
  enabled: true
  host: llm.example.com
  className: nginx
  tlsSecret: llm-tls
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-body-size: 64m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "1800"
config:
  backends:
    vllm: {type: vllm}
  models:
    chat:
      balance: load
      resume: true
      targets: [{backend: vllm, model: Qwen/Qwen3-8B}]
  keys:
    app: {secret: "${file:/run/secrets/weir/app-key}"}
