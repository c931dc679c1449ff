{{/* Short enough for a suffix, and for the revision label of a StatefulSet's pods. */}}
{{- define "weir.name" -}}
{{- ternary .Release.Name (printf "%s-weir" .Release.Name) (contains "weir" .Release.Name) | replace "." "-" | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "weir.labels" -}}
{{ include "weir.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* What every pod has. */}}
{{- define "weir.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with .Values.podSecurityContext }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "weir.confined" -}}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container that runs weir. It takes `root`, `values` (the top level, or `engine`), `path` and `startupSeconds`. */}}
{{- define "weir.container" -}}
{{- $image := .values.image -}}
{{- $repository := required (printf "%s.repository is required: build deploy/Dockerfile, push it, and name it here." .path) $image.repository -}}
name: weir
image: {{ printf "%s:%s" $repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
ports:
  - {name: http, containerPort: 8080}
  - {name: admin, containerPort: 9090}
startupProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 1
  failureThreshold: {{ int .startupSeconds }}
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 5
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  timeoutSeconds: 5
  failureThreshold: 6
resources: {{ toJson .values.resources }}
{{ include "weir.confined" . }}
env:
  - {name: WEIR_CONFIG, value: /etc/weir/weir.yaml}
  - {name: WEIR_LISTEN, value: "{{ .root.Values.listenHost }}:8080"}
  - {name: WEIR_ADMIN_LISTEN, value: "{{ .root.Values.listenHost }}:9090"}
  {{- with .values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* weir's own two waits, its telemetry's flush, and a margin. */}}
{{- define "weir.terminationSeconds" -}}
{{ add .Values.shutdown.delay .Values.shutdown.grace 10 }}
{{- end }}

{{/* A StatefulSet's volume `data`. It takes values with `storage` and `storageClass`. */}}
{{- define "weir.claim" -}}
- metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    resources:
      requests: {storage: {{ .storage | quote }}}
    {{- with .storageClass }}
    storageClassName: {{ . | quote }}
    {{- end }}
{{- end }}
