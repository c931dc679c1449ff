{{- if .Values.disruptionBudget.enabled }}
{{- range $component := ternary (list "gateway" "engine") (list "gateway") .Values.engine.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "weir.name" $ }}-{{ $component }}
  labels: {{- include "weir.labels" (list $ $component) | nindent 4 }}
spec:
  maxUnavailable: {{ toJson $.Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "weir.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
