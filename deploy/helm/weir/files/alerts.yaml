# Prometheus's alert rules for weir. They pick weir's targets by its metrics, so the job may have any name.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up == 0 and on (job, instance) last_over_time(weir_open_requests[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "weir at {{ $labels.instance }} does not answer Prometheus."

      # A stream that breaks has status 200 and an error type. A client's own mistakes, its leaving and an admin's
      # cancelling do not count.
      - alert: WeirRequestsFailing
        expr: |
          sum by (namespace, job, gen_ai_request_model) (
            rate(weir_requests_total{http_response_status_code=~"200|5..", error_type!~"|cancelled_by_admin"}[5m])
          )
          / sum by (namespace, job, gen_ai_request_model) (
            rate(weir_requests_total{http_response_status_code!~"4.."}[5m])
          ) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.gen_ai_request_model }} fail."

      - alert: WeirBackendDown
        expr: min by (namespace, job, weir_backend) (weir_backend_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The backend {{ $labels.weir_backend }} has a server that is stalled, fails its health check or has its breaker open."

      - alert: WeirReplicaStalled
        expr: max by (namespace, job, weir_backend, weir_replica) (weir_backend_state{weir_state="stalled"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.weir_backend }}{{ with $labels.weir_replica }} at {{ . }}{{ end }} accepts requests and answers none."

      # weir gives no verdict on a backend that no other could stand in for, so this asks what it has produced.
      - alert: WeirBackendSilent
        expr: |
          max by (namespace, job, weir_backend) (weir_backend_longest_wait_seconds) > 120
          unless sum by (namespace, job, weir_backend) (
            rate(gen_ai_client_operation_duration_seconds_count{error_type=""}[5m])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A request has waited {{ $value | humanizeDuration }} for {{ $labels.weir_backend }}, which has answered none in 5 minutes."

      # Failover hides these from clients, and so from WeirRequestsFailing.
      - alert: WeirBackendFlaky
        expr: |
          sum by (namespace, job, weir_backend) (rate(weir_retries_total[10m]))
          / sum by (namespace, job, weir_backend) (rate(gen_ai_client_operation_duration_seconds_count[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts on {{ $labels.weir_backend }} need another."

      - alert: WeirBackendQueueing
        expr: sum by (namespace, job, weir_backend) (weir_backend_queued_requests) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} requests wait for {{ $labels.weir_backend }}, and its queue has not emptied in 10 minutes."

      - alert: WeirSlowFirstToken
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, weir_backend, le) (
            rate(gen_ai_server_time_to_first_token_seconds_bucket{weir_backend!=""}[5m])
          )) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One stream in twenty from {{ $labels.weir_backend }} waits over 5 s for its first token."

      - alert: WeirStoreDown
        expr: min by (namespace, job) (weir_store_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "weir cannot reach Redis: each replica enforces the whole limit alone, and nothing is cached."

      - alert: WeirEventLoopLagging
        expr: |
          histogram_quantile(0.9, sum by (namespace, job, instance, le) (
            rate(weir_event_loop_lag_seconds_bucket[5m])
          )) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "weir at {{ $labels.instance }} is short of CPU, which delays every stream. Add replicas."

      - alert: WeirBudgetSpent
        expr: sum by (namespace, job, weir_key) (rate(weir_limit_refusals_total{error_type="insufficient_quota"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The key {{ $labels.weir_key }} has spent its budget, and its requests are refused."

      - alert: WeirEnginePreempting
        expr: sum by (namespace, job, instance, weir_backend) (rate(weir_engine_preemptions_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The engine at {{ $labels.instance }} runs out of KV cache and computes sequences twice."
