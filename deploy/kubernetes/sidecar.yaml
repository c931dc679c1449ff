# weir beside one application, as a native sidecar (Kubernetes 1.29 or later). Put in your image and your backends, then:
#   kubectl create secret generic weir --from-literal=backend-key=KEY
#   kubectl apply -f sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: weir
data:
  weir.yaml: |
    backends:
      gpu: {type: vllm, url: "http://vllm:8000", api_key: "${file:/etc/weir/backend-key}"}
    models:
      chat:
        targets: [{backend: gpu, model: Qwen/Qwen3-8B}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      # weir gets SIGTERM only once the application has exited, so this is the time for both.
      terminationGracePeriodSeconds: 60
      # Copy from here. The API is on loopback, where the kubelet cannot reach it, so the probes use the admin port.
      initContainers:
        - name: weir
          image: weir:0.1.0
          restartPolicy: Always
          env: [{name: WEIR_CONFIG, value: /etc/weir/weir.yaml}, {name: WEIR_LISTEN, value: "127.0.0.1:8080"}]
          startupProbe: {httpGet: {path: /readyz, port: 9090}, periodSeconds: 1, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: 9090}, timeoutSeconds: 5}
          resources: {requests: {cpu: 150m, memory: 160Mi}, limits: {memory: 512Mi}}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false,
                            capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
          volumeMounts: [{name: weir, mountPath: /etc/weir, readOnly: true}]
      volumes: [{name: weir, projected: {sources: [{configMap: {name: weir}}, {secret: {name: weir}}]}}]
      # To here.
      containers:
        - name: app # Stands for yours: it asks weir for its models once a minute.
          image: python:3.11-slim
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8080/v1"}
            - {name: OPENAI_API_KEY, value: unused}
          command: [python, -uc]
          args:
            - |
              import os, signal, sys, time, urllib.request
              signal.signal(signal.SIGTERM, lambda *_: sys.exit())
              while True:
                  print(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models").read().decode())
                  time.sleep(60)
          securityContext: {runAsNonRoot: true, runAsUser: 65532, allowPrivilegeEscalation: false,
                            capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
