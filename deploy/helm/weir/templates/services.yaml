{{- $gateway := list . "gateway" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "weir.name" . }}
  labels: {{- include "weir.labels" $gateway | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "weir.selector" $gateway | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.service.port }}, targetPort: http}
---
# Apart from the API's Service, so that a load balancer never publishes /metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "weir.name" . }}-admin
  labels: {{- include "weir.labels" $gateway | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "weir.selector" $gateway | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
{{- range $fleet, $pods := .Values.fleets }}
---
# Headless, so that its name has the address of each ready pod, and weir chooses among them.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "weir.name" $ }}-pods-{{ $fleet }}
  labels: {{- include "weir.labels" (list $ "fleet") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{ toJson $pods.selector }}
  ports:
    - {name: http, port: {{ int $pods.port }}}
{{- end }}
