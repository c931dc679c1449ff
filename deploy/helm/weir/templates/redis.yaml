{{- if not .Values.redis.urlItem }}
{{- $name := printf "%s-redis" (include "weir.name" .) }}
{{- $redis := list . "redis" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $redis | nindent 4 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "weir.selector" $redis | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.selector" $redis | nindent 8 }}
    spec:
      {{- include "weir.pod" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server]
          # Eviction would take the limits first. weir stops storing replies before Redis is full.
          args: [--dir, /data, --protected-mode, "no", --appendonly, "yes",
                 --maxmemory, {{ quote .Values.redis.maxMemory }}, --maxmemory-policy, noeviction]
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe: {tcpSocket: {port: redis}, periodSeconds: 2}
          resources: {{ toJson .Values.redis.resources }}
          {{- include "weir.confined" . | nindent 10 }}
          volumeMounts: [{name: data, mountPath: /data}]
  {{- if not .Values.redis.storage }}
      volumes: [{name: data, emptyDir: {}}]
  {{- else }}
  volumeClaimTemplates: {{- include "weir.claim" .Values.redis | nindent 4 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $redis | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "weir.selector" $redis | nindent 4 }}
  ports: [{name: redis, port: 6379, targetPort: redis}]
---
# It has no password, so only the gateway may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $redis | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "weir.selector" $redis | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels: {{- include "weir.selector" (list . "gateway") | nindent 14 }}
{{- end }}
