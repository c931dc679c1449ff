# For `promtool test rules`. Each alert has series that fire it, and a near miss that does not.
rule_files: [../../deploy/helm/weir/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a replica that stops answering, but not a blip or another program
    interval: 1m
    input_series:
      - {series: 'up{job="a", instance="gone"}', values: 1 1 0x20}
      - {series: 'weir_open_requests{job="a", instance="gone"}', values: 0 0 stale}
      - {series: 'up{job="a", instance="blip"}', values: 1x14 0 1}
      - {series: 'weir_open_requests{job="a", instance="blip"}', values: 0x14 stale 0}
      - {series: 'up{job="other", instance="database"}', values: 0x20}
    alert_rule_test:
      - alertname: WeirDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: gone}
            exp_annotations: {summary: weir at gone does not answer Prometheus.}

  - name: 5xx and broken streams, which refusals neither cause nor hide
    interval: 1m
    input_series:
      - {series: 'weir_requests_total{gen_ai_request_model="bad", http_response_status_code="200"}', values: 0+92x20}
      - series: weir_requests_total{gen_ai_request_model="bad", http_response_status_code="200", error_type="broken_reply"}
        values: 0+4x20
      - series: weir_requests_total{gen_ai_request_model="bad", http_response_status_code="502", error_type="broken_reply"}
        values: 0+4x20
      - series: weir_requests_total{gen_ai_request_model="bad", http_response_status_code="429", error_type="limit"}
        values: 0+900x20
      - {series: 'weir_requests_total{gen_ai_request_model="good", http_response_status_code="200"}', values: 0+96x20}
      - series: weir_requests_total{gen_ai_request_model="good", http_response_status_code="502", error_type="broken_reply"}
        values: 0+4x20
      - series: weir_requests_total{gen_ai_request_model="good", http_response_status_code="499", error_type="left"}
        values: 0+900x20
      - series: weir_requests_total{gen_ai_request_model="good", http_response_status_code="200", error_type="cancelled_by_admin"}
        values: 0+10x20
    alert_rule_test:
      - alertname: WeirRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, gen_ai_request_model: bad}
            exp_annotations: {summary: 8% of the requests for bad fail.}

  - name: a backend that one replica cannot use, but not one that came back
    interval: 1m
    input_series:
      - {series: 'weir_backend_up{instance="1", weir_backend="bad"}', values: 0x20}
      - {series: 'weir_backend_up{instance="2", weir_backend="bad"}', values: 1x20}
      - {series: 'weir_backend_up{instance="1", weir_backend="good"}', values: 0x6 1 0x10}
      - {series: 'weir_backend_queued_requests{instance="1", weir_backend="bad"}', values: 3x20}
      - {series: 'weir_backend_queued_requests{instance="2", weir_backend="bad"}', values: 4x20}
      - {series: 'weir_backend_queued_requests{instance="1", weir_backend="good"}', values: 50x6 0 50x10}
    alert_rule_test:
      - alertname: WeirBackendDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, weir_backend: bad}
            exp_annotations:
              summary: The backend bad has a server that is stalled, fails its health check or has its breaker open.
      - alertname: WeirBackendQueueing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, weir_backend: bad}
            exp_annotations: {summary: "7 requests wait for bad, and its queue has not emptied in 10 minutes."}

  - name: a stalled replica, but not a busy one or one that woke up
    interval: 1m
    input_series:
      - {series: 'weir_backend_state{weir_backend="pods", weir_replica="10.0.0.1", weir_state="stalled"}', values: 1x5}
      - {series: 'weir_backend_state{weir_backend="pods", weir_replica="10.0.0.2", weir_state="stalled"}', values: 0x5}
      - {series: 'weir_backend_state{weir_backend="pods", weir_replica="10.0.0.2", weir_state="busy"}', values: 1x5}
      - {series: 'weir_backend_state{weir_backend="bad", weir_state="stalled"}', values: 1x5}
      - {series: 'weir_backend_state{weir_backend="good", weir_state="stalled"}', values: 1 1 0 0 1}
    alert_rule_test:
      - alertname: WeirReplicaStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, weir_backend: pods, weir_replica: 10.0.0.1}
            exp_annotations: {summary: pods at 10.0.0.1 accepts requests and answers none.}
          - exp_labels: {severity: warning, weir_backend: bad}
            exp_annotations: {summary: bad accepts requests and answers none.}

  - name: a backend that answers nothing, but not one long reply among others
    interval: 1m
    input_series:
      - {series: 'weir_backend_longest_wait_seconds{weir_backend="bad"}', values: 0+60x10}
      - {series: 'gen_ai_client_operation_duration_seconds_count{weir_backend="bad"}', values: 7x10}
      - {series: 'gen_ai_client_operation_duration_seconds_count{weir_backend="bad", error_type="cancelled"}', values: 0+5x10}
      - {series: 'weir_backend_longest_wait_seconds{weir_backend="good"}', values: 0+60x10}
      - {series: 'gen_ai_client_operation_duration_seconds_count{weir_backend="good"}', values: 0+1x10}
    alert_rule_test:
      - alertname: WeirBackendSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, weir_backend: bad}
            exp_annotations: {summary: "A request has waited 6m 0s for bad, which has answered none in 5 minutes."}

  - name: failures that failover hides
    interval: 1m
    input_series:
      - {series: 'weir_retries_total{weir_backend="bad"}', values: 0+30x30}
      - {series: 'gen_ai_client_operation_duration_seconds_count{weir_backend="bad"}', values: 0+100x30}
      - {series: 'weir_retries_total{weir_backend="good"}', values: 0+150x30}
      - {series: 'gen_ai_client_operation_duration_seconds_count{weir_backend="good"}', values: 0+1000x30}
    alert_rule_test:
      - alertname: WeirBackendFlaky
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, weir_backend: bad}
            exp_annotations: {summary: 30% of the attempts on bad need another.}

  - name: a slow tail, but not a few outliers
    interval: 1m
    input_series:
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{weir_backend="bad", le="5"}', values: 0+90x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{weir_backend="bad", le="10"}', values: 0+90x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{weir_backend="bad", le="+Inf"}', values: 0+100x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{weir_backend="good", le="5"}', values: 0+97x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{weir_backend="good", le="10"}', values: 0+97x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{weir_backend="good", le="+Inf"}', values: 0+100x20}
      - {series: 'weir_event_loop_lag_seconds_bucket{instance="bad", le="0.1"}', values: 0+80x20}
      - {series: 'weir_event_loop_lag_seconds_bucket{instance="bad", le="1"}', values: 0+100x20}
      - {series: 'weir_event_loop_lag_seconds_bucket{instance="bad", le="+Inf"}', values: 0+100x20}
      - {series: 'weir_event_loop_lag_seconds_bucket{instance="good", le="0.1"}', values: 0+95x20}
      - {series: 'weir_event_loop_lag_seconds_bucket{instance="good", le="1"}', values: 0+100x20}
      - {series: 'weir_event_loop_lag_seconds_bucket{instance="good", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: WeirSlowFirstToken
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, weir_backend: bad}
            exp_annotations: {summary: One stream in twenty from bad waits over 5 s for its first token.}
      - alertname: WeirEventLoopLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "weir at bad is short of CPU, which delays every stream. Add replicas."}

  - name: Redis away, but not restarting
    interval: 1m
    input_series:
      - {series: 'weir_store_up{job="bad", instance="1"}', values: 1 0x10}
      - {series: 'weir_store_up{job="bad", instance="2"}', values: 1x11}
      - {series: 'weir_store_up{job="good", instance="3"}', values: 1x4 0 1}
    alert_rule_test:
      - alertname: WeirStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: bad}
            exp_annotations:
              summary: "weir cannot reach Redis: each replica enforces the whole limit alone, and nothing is cached."

  - name: a spent budget, but not a rate limit
    interval: 1m
    input_series:
      - {series: 'weir_limit_refusals_total{weir_key="bad", error_type="insufficient_quota"}', values: 1+1x5}
      - {series: 'weir_limit_refusals_total{weir_key="good", error_type="rate_limit_exceeded"}', values: 1+50x5}
    alert_rule_test:
      - alertname: WeirBudgetSpent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, weir_key: bad}
            exp_annotations: {summary: "The key bad has spent its budget, and its requests are refused."}

  - name: steady preemption, but not one burst
    interval: 1m
    input_series:
      - {series: 'weir_engine_preemptions_total{instance="bad", weir_backend="engine"}', values: 0+2x20}
      - {series: 'weir_engine_preemptions_total{instance="good", weir_backend="engine"}', values: 0x15 500x5}
    alert_rule_test:
      - alertname: WeirEnginePreempting
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, weir_backend: engine}
            exp_annotations: {summary: The engine at bad runs out of KV cache and computes sequences twice.}
