# Prometheus alert rules for streamgda workers. The limits are starting points: fit them to your stream.
groups:
  - name: streamgda
    rules:
      - alert: StreamgdaDrift
        expr: max by (job, kind, feature) (time() - streamgda_drift_alarm_time_seconds < 900)
        labels: {severity: warning}
        annotations:
          summary: "The stream changed: {{ $labels.kind }} {{ $labels.feature }}"
          description: The worker's log gives the position, and the values before and after.

      - alert: StreamgdaFeatureMissing
        expr: >-
          avg by (job, feature) (streamgda_missing_rate)
          - avg by (job, feature) (streamgda_missing_rate offset 1d) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feature }} is missing far more often than a day ago"

      - alert: StreamgdaClassMissed
        expr: >-
          max by (job, model, class) (streamgda_rolling_recall) < 0.1
          and sum by (job, model, class) (streamgda_rolling_support) >= 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} catches under a tenth of {{ $labels.class }}"

      - alert: StreamgdaRejects
        expr: >-
          sum by (job) (rate(streamgda_rejected_total[10m]))
          / sum by (job) (rate(streamgda_events_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of records become dead letters"

      - alert: StreamgdaSamplesDropped
        expr: sum by (job) (rate(streamgda_evicted_total[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The waiting table is full, and samples are dropped before their label comes

      - alert: StreamgdaLate
        expr: >-
          histogram_quantile(0.95, sum by (job, le) (rate(streamgda_latency_seconds_bucket[5m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Predictions come over a minute after their samples

      - alert: StreamgdaNoCheckpoint
        expr: streamgda_checkpoint_age_seconds > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has made no checkpoint for {{ $value | humanizeDuration }}"
