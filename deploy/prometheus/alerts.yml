# Prometheus alert rules for one Weir cluster, whose JobManagers are scraped as the job "weir".
# "critical" means that output has stopped. alerts_test.yml tests each rule: `promtool test rules alerts_test.yml`.
groups:
  - name: weir
    rules:
      - alert: WeirHasNoLeader
        expr: absent(weir_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No JobManager leads, so no job commits output. Check the JobManagers and etcd.

      - alert: WeirJobFailed
        expr: weir_job_state{state="FAILED"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} has failed. Run: weir why {{ $labels.job_name }}"

      - alert: WeirJobStuck
        expr: weir_job_stuck == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} is stuck. Run: weir why {{ $labels.job_name }}"

      # This holds whatever the cause is, also one that `weir why` does not count as stuck.
      - alert: WeirCheckpointsHaveStopped
        expr: weir_checkpoint_age_seconds > 2 * weir_checkpoint_interval_seconds + 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} completes no checkpoints. Run: weir why {{ $labels.job_name }}"

      - alert: WeirCallKeepsFailing
        expr: weir_call_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "A call of {{ $labels.job_name }} keeps failing. Run: weir why {{ $labels.job_name }}"

      - alert: WeirJobRestartsOften
        expr: increase(weir_job_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} restarts often. Run: weir status {{ $labels.job_name }}"

      - alert: WeirRecordsSetAside
        expr: increase(weir_set_aside_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has set records aside. Run: weir status {{ $labels.job_name }}"

      # Choose a number of records that suits your jobs' rates.
      - alert: WeirJobFallsBehind
        expr: |
          sum by (job_name) (weir_source_lag_records) > 10000
          and sum by (job_name) (weir_source_lag_records) > sum by (job_name) (weir_source_lag_records offset 5m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The lag of {{ $labels.job_name }} keeps growing. Run: weir why {{ $labels.job_name }}"

      - alert: WeirJobSharesSlots
        expr: weir_job_degraded == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has too few slots. Start another TaskManager."

      # It ends after an hour, since a machine may be gone for good.
      - alert: WeirTaskManagerLost
        expr: weir_taskmanager_lost_seconds < 3600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "TaskManager {{ $labels.taskmanager }} was lost, and has not come back."

      - alert: WeirJobManagerDown
        expr: up{job="weir"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The JobManager at {{ $labels.instance }} cannot be scraped."
