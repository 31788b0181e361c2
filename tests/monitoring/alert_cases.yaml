# For `promtool test rules`.
rule_files: [../../docker/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: streamgda_drift_alarm_time_seconds{job="j", kind="stuck", feature="heat"}
        values: 60x40
      - series: streamgda_rolling_recall{job="j", model="lda", class="fraud"}
        values: 0x40
      - series: streamgda_rolling_support{job="j", model="lda", class="fraud"}
        values: 260x40
      # A restart half-way, with one record in a hundred rejected.
      - series: streamgda_events_total{job="j", partition="0"}
        values: 0+1000x20 0+1000x20
      - series: streamgda_rejected_total{job="j", partition="0", reason="bad_json"}
        values: 0+10x20 0+10x20
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamgdaDrift
        exp_alerts:
          - exp_labels: {job: j, kind: stuck, feature: heat, severity: warning}
            exp_annotations:
              summary: "The stream changed: stuck heat"
              description: The worker's log gives the position, and the values before and after.
      - {eval_time: 30m, alertname: StreamgdaDrift, exp_alerts: []}
      - {eval_time: 35m, alertname: StreamgdaRejects, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamgdaClassMissed
        exp_alerts:
          - exp_labels: {job: j, model: lda, class: fraud, severity: warning}
            exp_annotations: {summary: lda catches under a tenth of fraud}
