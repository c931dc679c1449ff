{{- if .Values.engine.enabled }}
{{- $name := printf "%s-engine" (include "weir.name" .) }}
{{- $engine := list . "engine" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $engine | nindent 4 }}
data:
  weir.yaml: |
    {{- include "weir.engineConfig" . | nindent 4 }}
---
# Each pod has a name of its own, so that the gateway can keep a conversation where its KV cache is.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $engine | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ int .Values.engine.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "weir.selector" $engine | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.selector" $engine | nindent 8 }}
      annotations:
        checksum/config: {{ include "weir.engineConfig" . | sha256sum | quote }}
    spec:
      {{- include "weir.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ include "weir.terminationSeconds" . }}
      {{- with .Values.engine.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{ toJson .Values.engine.nodeSelector }}
      tolerations: {{ toJson .Values.engine.tolerations }}
      containers:
        {{- $options := dict "root" . "values" .Values.engine "path" "engine.image" "startupSeconds" .Values.engine.startupSeconds }}
        - {{ include "weir.container" $options | indent 10 | trim }}
          volumeMounts:
            # With subPath the file never changes, so a running pod does not load a second model beside its first.
            - {name: config, mountPath: /etc/weir/weir.yaml, subPath: weir.yaml, readOnly: true}
            - {name: data, mountPath: /var/lib/weir}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
  {{- if not .Values.engine.storage }}
        - {name: data, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates: {{- include "weir.claim" .Values.engine | nindent 4 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $engine | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "weir.selector" $engine | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: admin, port: 9090, targetPort: admin}
---
# Its API asks for no key, so only the gateway may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $engine | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "weir.selector" $engine | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9090}]
    - ports: [{port: 8080}]
      from:
        - podSelector:
            matchLabels: {{- include "weir.selector" (list . "gateway") | nindent 14 }}
{{- end }}
