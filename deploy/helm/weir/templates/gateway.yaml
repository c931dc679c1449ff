{{- include "weir.check" . -}}
{{- $name := include "weir.name" . -}}
{{- $gateway := list . "gateway" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $gateway | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $gateway | nindent 4 }}
data:
  weir.yaml: |
    {{- include "weir.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $gateway | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "weir.selector" $gateway | nindent 6 }}
  template:
    metadata:
      labels: {{ toJson (merge (include "weir.labels" $gateway | fromYaml) .Values.podLabels) }}
      {{- /* A new config makes new pods: some keys need a restart, and a bad one then shows as a stalled rollout. */}}
      annotations: {{ toJson (merge (dict "checksum/config" (include "weir.config" . | sha256sum)) .Values.podAnnotations) }}
    spec:
      {{- include "weir.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ include "weir.terminationSeconds" . }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "weir.selector" $gateway | nindent 14 }}
      containers:
        - {{ include "weir.container" (dict "root" . "values" .Values "path" "image" "startupSeconds" 60) | indent 10 | trim }}
          volumeMounts:
            - {name: config, mountPath: /etc/weir, readOnly: true}
            - {name: data, mountPath: /var/lib/weir}
            {{- if .Values.secret }}
            - {name: secret, mountPath: /run/secrets/weir, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: data, emptyDir: {}}
        {{- with .Values.secret }}
        - {name: secret, secret: {secretName: {{ quote . }}}}
        {{- end }}
