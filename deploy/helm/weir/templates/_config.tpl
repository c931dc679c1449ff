{{/* The gateway's config: the user's, with the Redis, the fleets and the engines put in. */}}
{{- define "weir.config" -}}
{{- $name := include "weir.name" . -}}
{{- $config := deepCopy .Values.config -}}
{{- $_ := set $config "shutdown" .Values.shutdown -}}

{{- $redis := printf "redis://%s-redis:6379/0" $name -}}
{{- with .Values.redis.urlItem -}}
  {{- $_ := required "redis.urlItem names an item of `secret`, which is not set." $.Values.secret -}}
  {{- $redis = printf "${file:/run/secrets/weir/%s}" . -}}
{{- end -}}
{{- $_ := set $config "store" (set ($config.store | default dict) "redis" $redis) -}}

{{- range $fleet, $pods := .Values.fleets -}}
  {{- $backends := $config.backends | default dict -}}
  {{- $url := printf "http://%s-pods-%s:%d" $name $fleet (int $pods.port) -}}
  {{- $_ := set $backends $fleet (merge (dict "url" $url "discover" "dns") (get $backends $fleet | default dict)) -}}
  {{- $_ := set $config "backends" $backends -}}
{{- end -}}

{{- if .Values.engine.enabled -}}
  {{- $backends := $config.backends | default dict -}}
  {{- $models := $config.models | default dict -}}
  {{- $targets := list -}}
  {{- range until (int .Values.engine.replicas) -}}
    {{- $backend := printf "engine-%d" . -}}
    {{- $url := printf "http://%s-%s.%s-engine:8080/v1" $name $backend $name -}}
    {{- $settings := merge (dict "type" "openai" "url" $url) (get $backends $backend | default dict) -}}
    {{- $_ := set $backends $backend (merge $settings (dict "health_interval" 5)) -}}
    {{- /* An engine's pod runs weir too, so its replies are repaired already. */ -}}
    {{- $targets = append $targets (dict "backend" $backend "model" $.Values.engine.name "profile" "closed") -}}
  {{- end -}}
  {{- $own := get $models .Values.engine.name | default dict -}}
  {{- if not $own.targets -}}
    {{- $_ := set $models .Values.engine.name (merge $own (dict "balance" "prefix" "targets" $targets)) -}}
  {{- end -}}
  {{- $_ := set $config "backends" $backends -}}
  {{- $_ := set $config "models" $models -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}

{{- define "weir.engineConfig" -}}
{{- with .Values.engine -}}
allow_anonymous: true
shutdown: {{ toJson $.Values.shutdown }}
backends:
  engine: {{ toJson (merge (dict "type" "local") .options) }}
models:
  {{ quote .name }}:
    targets: [{backend: engine, model: {{ quote .model }}}]
{{- end -}}
{{- end }}

{{/* Refuses, before anything is installed, what weir would refuse at its start. */}}
{{- define "weir.check" -}}
{{- $config := .Values.config -}}
{{- $variables := list -}}
{{- range .Values.env }}{{ $variables = append $variables .name }}{{ end -}}
{{- if not (or .Values.engine.enabled (and (or $config.backends .Values.fleets) $config.models)) -}}
  {{- $_ := required "config.backends and config.models are required, unless engine.enabled is true." "" -}}
{{- end -}}
{{- $byVariable := or (has "WEIR_API_KEY" $variables) (has "WEIR_API_KEY_FILE" $variables) (has "WEIR_ALLOW_ANONYMOUS" $variables) -}}
{{- if not (or (get $config "keys") $config.allow_anonymous $byVariable) -}}
  {{- $_ := required "config.keys is required, unless config.allow_anonymous is true." "" -}}
{{- end -}}
{{- if and (not .Values.secret) (contains "${file:/run/secrets/weir/" (toJson $config)) -}}
  {{- fail "config reads /run/secrets/weir, but `secret` is not set." -}}
{{- end -}}
{{- if gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas) -}}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas." -}}
{{- end -}}
{{- if and .Values.autoscaling.enabled (not (dig "requests" "cpu" "" (.Values.resources | default dict))) -}}
  {{- fail "autoscaling needs resources.requests.cpu." -}}
{{- end -}}
{{- end }}
