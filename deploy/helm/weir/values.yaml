image:
  repository: "" # Required: where you pushed the `gateway` target of deploy/Dockerfile.
  tag: "" # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# weir's own config. It needs `keys` or `allow_anonymous`, and `backends` and `models` unless the engine is enabled.
# The chart sets `listen`, `admin.listen`, `shutdown` and `store.redis`.
config: {}
# A Secret of yours. The config reads its item NAME as "${file:/run/secrets/weir/NAME}".
secret: ""
env: [] # Such as OTEL_EXPORTER_OTLP_ENDPOINT or HTTPS_PROXY.
listenHost: 0.0.0.0 # "[::]" in an IPv6 cluster.

replicas: 2 # Unless autoscaling is enabled.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70 # Of the CPU request.
disruptionBudget:
  enabled: true
  maxUnavailable: 1
shutdown:
  delay: 5 # Seconds in which a stopping pod still accepts, while the Service forgets it.
  grace: 300 # Seconds for its open streams. It exits as soon as they have ended.

# One process uses at most one core, so add replicas, not CPU.
resources:
  requests: {cpu: 500m, memory: 192Mi}
  limits: {memory: 1Gi}

service:
  type: ClusterIP
  port: 8080
  annotations: {}
# It publishes the API alone: /metrics and /ui are on another Service.
ingress:
  enabled: false
  host: "" # Required, such as llm.example.com.
  className: ""
  tlsSecret: "" # A Secret with the host's certificate.
  # Most controllers need one to turn response buffering off and to take large bodies. See examples/fleet.yaml.
  annotations: {}
# For each name, a headless Service over pods of yours in this namespace, and a backend of that name with
# `discover: dns` on it. Each has the pods' `selector` and `port`. The backend's other keys go under config.backends.
# A name has up to 13 lower-case letters, digits and hyphens.
fleets: {}
serviceAccount:
  annotations: {} # For a cloud's workload identity.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# The user of every pod. Set it to null where the cluster assigns one.
podSecurityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}

redis:
  # The item of `secret` that holds your own Redis's URL. Without it, the chart runs one Redis pod.
  urlItem: ""
  image: redis:8-alpine
  maxMemory: 256mb
  storage: "" # A size, such as 1Gi. Without one, budgets start afresh when the pod is replaced.
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 320Mi}
    limits: {memory: 640Mi}

# The bundled engine, in pods of its own. The gateway serves it as the model `name`.
engine:
  enabled: false
  image:
    repository: "" # Required: where you pushed the `cuda` target.
    tag: ""
    pullPolicy: IfNotPresent
  name: local
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  options: {device: cuda} # The keys of a backend of type `local`.
  replicas: 1
  startupSeconds: 1800 # To download and load the model.
  storage: "" # A size. Without one, each new pod downloads the model again.
  storageClass: ""
  env: [] # Such as HF_TOKEN.
  resources:
    requests: {cpu: "2", memory: 8Gi}
    limits: {nvidia.com/gpu: 1}
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

monitoring:
  # These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
  serviceMonitor: {enabled: false, interval: 15s, labels: {}}
  rules: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}
