# promtool test rules alerts.test.yaml
# Each alert is checked just before it should fire, once it should, and beside a series that must not raise it.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a dashboard that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="crawlmill"}', values: 1x4 0x20}
      - {series: 'up{job="other"}', values: 0x25}
    alert_rule_test:
      - {eval_time: 14m, alertname: CrawlmillDown}
      - eval_time: 15m
        alertname: CrawlmillDown
        exp_alerts: &down
          - exp_labels: {severity: critical, job: crawlmill}
            exp_annotations:
              summary: The dashboard does not answer, so the service may be down and no other alert can fire.

  - name: a dashboard that is not scraped at all
    interval: 1m
    alert_rule_test:
      - {eval_time: 10m, alertname: CrawlmillDown, exp_alerts: *down}

  - name: failed, damaged and stopped runs
    interval: 1m
    input_series:
      - {series: 'crawlmill_run_state{run="a",kind="curation",state="failed"}', values: 1x130}
      - {series: 'crawlmill_run_state{run="b",kind="training",state="damaged"}', values: 1x130}
      - {series: 'crawlmill_run_state{run="c",kind="curation",state="stopped"}', values: 1x130}
      - {series: 'crawlmill_run_state{run="c",kind="curation",state="failed"}', values: 0x130}
      - {series: 'crawlmill_run_state{run="resumed",kind="curation",state="stopped"}', values: 1x60 0x70}
    alert_rule_test:
      - {eval_time: 4m, alertname: CrawlmillRunFailed}
      - eval_time: 5m
        alertname: CrawlmillRunFailed
        exp_alerts:
          - exp_labels: {severity: critical, run: a, kind: curation, state: failed}
            exp_annotations: {summary: a is marked failed. Its card in the dashboard gives the cause.}
          - exp_labels: {severity: critical, run: b, kind: training, state: damaged}
            exp_annotations: {summary: b is marked damaged. Its card in the dashboard gives the cause.}
      - {eval_time: 119m, alertname: CrawlmillRunNotResumed}
      - eval_time: 2h
        alertname: CrawlmillRunNotResumed
        exp_alerts:
          - exp_labels: {severity: warning, run: c, kind: curation, state: stopped}
            exp_annotations: {summary: "c was interrupted 2 hours ago or more, and nothing has resumed it."}

  - name: a phase that stands still, one that moves and one that has ended
    interval: 1m
    input_series:
      - {series: 'crawlmill_phase_progress_ratio{run="stuck",phase="read"}', values: 0.5x200}
      - {series: 'crawlmill_phase_progress_ratio{run="slow",phase="read"}', values: 0.5x100 0.6x100}
      - {series: 'crawlmill_phase_progress_ratio{run="ended",phase="read"}', values: 1x60 stale}
    alert_rule_test:
      - {eval_time: 179m, alertname: CrawlmillPhaseStalled}
      - eval_time: 3h
        alertname: CrawlmillPhaseStalled
        exp_alerts:
          - exp_labels: {severity: warning, run: stuck, phase: read}
            exp_annotations: {summary: stuck has finished no task of 'read' in 3 hours.}

  - name: training that hangs, goes on, has finished and has just resumed
    interval: 1m
    input_series:
      - {series: 'crawlmill_training_step{run="hung"}', values: 7x70}
      - {series: 'crawlmill_run_state{run="hung",kind="training",state="running"}', values: 1x70}
      - {series: 'crawlmill_training_step{run="going"}', values: 7+1x70}
      - {series: 'crawlmill_run_state{run="going",kind="training",state="running"}', values: 1x70}
      - {series: 'crawlmill_training_step{run="done"}', values: 7x70}
      - {series: 'crawlmill_run_state{run="done",kind="training",state="running"}', values: 1x5 0x65}
      - {series: 'crawlmill_training_step{run="resumed"}', values: 7x70}
      - {series: 'crawlmill_run_state{run="resumed",kind="training",state="running"}', values: 0x55 1x15}
    alert_rule_test:
      - {eval_time: 59m, alertname: CrawlmillTrainingStalled}
      - eval_time: 1h
        alertname: CrawlmillTrainingStalled
        exp_alerts:
          - exp_labels: {severity: warning, run: hung}
            exp_annotations: {summary: hung has taken no step in an hour.}

  # The clock starts at 0, so an earlier finish is negative: 604200 s is a week less 10 minutes.
  - name: alarms and failed files, until a week after the run
    interval: 1m
    input_series:
      - {series: 'crawlmill_run_finished_timestamp_seconds{run="a"}', values: -604200x20}
      - {series: 'crawlmill_yield_alarm{run="a",stage="gopher",kind="drift"}', values: 1x20}
      - {series: 'crawlmill_run_failed_files{run="a"}', values: 0x4 3x15}
      - {series: 'crawlmill_run_failed_files{run="going"}', values: 0x10 2x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: CrawlmillYieldAlarm
        exp_alerts:
          - exp_labels: {severity: warning, run: a, stage: gopher, kind: drift}
            exp_annotations: {summary: a has a drift alarm on the yield of gopher.}
      - {eval_time: 11m, alertname: CrawlmillYieldAlarm}
      - {eval_time: 4m, alertname: CrawlmillFilesFailed}
      - eval_time: 10m
        alertname: CrawlmillFilesFailed
        exp_alerts:
          - exp_labels: {severity: warning, run: a}
            exp_annotations: {summary: a could not read 3 of its files.}
      - eval_time: 11m
        alertname: CrawlmillFilesFailed
        exp_alerts:
          - exp_labels: {severity: warning, run: going}
            exp_annotations: {summary: going could not read 2 of its files.}

  - name: the newest run turns 60 days old
    interval: 1m
    input_series:
      - {series: 'crawlmill_run_finished_timestamp_seconds{run="older"}', values: -9000000x20}
      - {series: 'crawlmill_run_finished_timestamp_seconds{run="newest"}', values: -5183400x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: CrawlmillNoNewSnapshot}
      - eval_time: 11m
        alertname: CrawlmillNoNewSnapshot
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No run has finished in 60 days, though snapshots come about monthly."}
