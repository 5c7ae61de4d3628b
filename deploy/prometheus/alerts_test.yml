# For `promtool test rules`. Each test lists all the alerts that fire after 20 minutes.
rule_files: [alerts.yml]
tests:
  - name: a healthy cluster
    interval: 1m
    input_series:
      - {series: 'up{job="weir", instance="a"}', values: 1+0x20}
      - {series: 'weir_leader{instance="a"}', values: 1+0x20}
      - {series: 'weir_leader{instance="b"}', values: 0+0x20}
      - {series: 'weir_job_state{job_name="j", state="RUNNING"}', values: 1+0x20}
      - {series: 'weir_job_state{job_name="j", state="FAILED"}', values: 0+0x20}
      - {series: 'weir_job_stuck{job_name="j"}', values: 0+0x19 1}
      - {series: 'weir_job_degraded{job_name="j"}', values: 0+0x17 1 1 1}
      - {series: 'weir_checkpoint_age_seconds{job_name="j"}', values: 0+60x20}
      - {series: 'weir_checkpoint_interval_seconds{job_name="j"}', values: 3600+0x20}
      - {series: 'weir_call_age_seconds{job_name="j"}', values: 5+0x20}
      - {series: 'weir_job_restarts_total{job_name="j"}', values: 40+0x15 41+0x4}
      - {series: 'weir_set_aside_total{job_name="j"}', values: 7+0x20}
      - {series: 'weir_source_lag_records{job_name="j", subtask="0"}', values: 900000-10000x20}
      - {series: 'weir_taskmanager_lost_seconds{taskmanager="old"}', values: 7200+60x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}

  - name: all is wrong
    interval: 1m
    input_series:
      - {series: 'up{job="weir", instance="a"}', values: 0+0x20}
      - {series: 'weir_leader{instance="b"}', values: 0+0x20}
      - {series: 'weir_job_state{job_name="j", state="FAILED"}', values: 1+0x20}
      - {series: 'weir_job_stuck{job_name="j"}', values: 1+0x20}
      - {series: 'weir_job_degraded{job_name="j"}', values: 1+0x20}
      - {series: 'weir_checkpoint_age_seconds{job_name="j"}', values: 0+60x20}
      - {series: 'weir_checkpoint_interval_seconds{job_name="j"}', values: 10+0x20}
      - {series: 'weir_call_age_seconds{job_name="j"}', values: 0+60x20}
      - {series: 'weir_job_restarts_total{job_name="j"}', values: 0+1x20}
      - {series: 'weir_set_aside_total{job_name="j"}', values: 0+0x15 1+0x4}
      - {series: 'weir_source_lag_records{job_name="j", subtask="0"}', values: 0+5000x20}
      - {series: 'weir_taskmanager_lost_seconds{taskmanager="t"}', values: 0+60x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WeirHasNoLeader"}', value: 1}
          - {labels: '{alertname="WeirJobFailed"}', value: 1}
          - {labels: '{alertname="WeirJobStuck"}', value: 1}
          - {labels: '{alertname="WeirCheckpointsHaveStopped"}', value: 1}
          - {labels: '{alertname="WeirCallKeepsFailing"}', value: 1}
          - {labels: '{alertname="WeirJobRestartsOften"}', value: 1}
          - {labels: '{alertname="WeirRecordsSetAside"}', value: 1}
          - {labels: '{alertname="WeirJobFallsBehind"}', value: 1}
          - {labels: '{alertname="WeirJobSharesSlots"}', value: 1}
          - {labels: '{alertname="WeirTaskManagerLost"}', value: 1}
          - {labels: '{alertname="WeirJobManagerDown"}', value: 1}
