groups:
  - name: remote-llm
    rules:
      - alert: RemoteLlmServiceDown
        expr: up{job="remote-llm"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: RemoteLlmProviderFailing
        expr: >
          sum by (provider) (rate(remote_llm_provider_calls_total{outcome=~"failed|rejected"}[10m]))
          / sum by (provider) (rate(remote_llm_provider_calls_total[10m])) > 0.25
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Over a quarter of the calls to {{ $labels.provider }} fail"
          description: Run `remote-llm-server doctor`; the key, the proxy or the store may be at fault.

      - alert: RemoteLlmSavesFailing
        expr: sum by (instance) (rate(remote_llm_save_seconds_count{outcome="failed"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot save to the object store, so its turns wait"
          description: Run `remote-llm-server doctor` there.

      - alert: RemoteLlmTurnsFailing
        expr: >
          sum(increase(remote_llm_turns_total{outcome="failed"}[30m])) > 5
          and sum(rate(remote_llm_turns_total{outcome="failed"}[30m]))
          / sum(rate(remote_llm_turns_total[30m])) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of the turns fail

      - alert: RemoteLlmLimitSpent
        expr: sum(increase(remote_llm_provider_calls_total{outcome="limit_spent"}[15m])) > 0
        labels: { severity: info }
        annotations:
          summary: A token limit is spent
          description: The admin's overview shows whose.

      - alert: RemoteLlmUsageEstimated
        expr: >
          sum by (provider) (rate(remote_llm_provider_calls_total{outcome="estimated"}[1h]))
          / sum by (provider) (rate(remote_llm_provider_calls_total[1h])) > 0.5
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Most calls to {{ $labels.provider }} are cut or give no usage"
