{{- $name := include "weir.name" . }}
{{- $labels := include "weir.labels" (list . "gateway") }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
{{- $monitor := . }}
{{- range $component := ternary (list "gateway" "engine") (list "gateway") $.Values.engine.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}-{{ $component }}
  labels: {{ toJson (merge (include "weir.labels" (list $ $component) | fromYaml) $monitor.labels) }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels: {{- include "weir.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: admin
      interval: {{ $monitor.interval }}
      {{- if eq $component "engine" }}
      # The gateway has counted these pods' requests already.
      metricRelabelings:
        - {sourceLabels: [__name__], regex: "weir_engine_.*|process_.*", action: keep}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson (merge (fromYaml $labels) .Values.monitoring.rules.labels) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{ toJson (merge (fromYaml $labels) .Values.monitoring.dashboard.labels) }}
data:
  weir.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
