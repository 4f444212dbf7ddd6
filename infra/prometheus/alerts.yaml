groups:
  - name: crawlmill
    rules:
      - alert: CrawlmillDown
        expr: up{job="crawlmill"} == 0 or absent(up{job="crawlmill"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The dashboard does not answer, so the service may be down and no other alert can fire.

      - alert: CrawlmillRunFailed
        expr: crawlmill_run_state{state=~"failed|damaged"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} is marked {{ $labels.state }}. Its card in the dashboard gives the cause."

      - alert: CrawlmillRunNotResumed
        expr: crawlmill_run_state{state="stopped"} == 1
        for: 2h  # longer than the schedule's gap, or a restart would raise it
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} was interrupted 2 hours ago or more, and nothing has resumed it."

      - alert: CrawlmillPhaseStalled
        # The offset spares a phase that is younger than the window.
        expr: |
          changes(crawlmill_phase_progress_ratio[3h]) == 0
          and crawlmill_phase_progress_ratio
          and crawlmill_phase_progress_ratio offset 3h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} has finished no task of '{{ $labels.phase }}' in 3 hours."

      - alert: CrawlmillTrainingStalled
        expr: |
          changes(crawlmill_training_step[1h]) == 0
          and on (job, instance, run) crawlmill_run_state{state="running"} == 1
          and on (job, instance, run) crawlmill_run_state{state="running"} offset 1h == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} has taken no step in an hour."

      # A finished run keeps its alarms and failed files for good, so these two end a week after it.
      - alert: CrawlmillYieldAlarm
        expr: |
          crawlmill_yield_alarm == 1
          unless on (job, instance, run) time() - crawlmill_run_finished_timestamp_seconds > 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} has a {{ $labels.kind }} alarm on the yield of {{ $labels.stage }}."

      - alert: CrawlmillFilesFailed
        expr: |
          crawlmill_run_failed_files > 0
          unless on (job, instance, run) time() - crawlmill_run_finished_timestamp_seconds > 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} could not read {{ $value }} of its files."

      - alert: CrawlmillNoNewSnapshot
        expr: time() - max by (job, instance) (crawlmill_run_finished_timestamp_seconds) > 60 * 86400
        labels: {severity: warning}
        annotations:
          summary: No run has finished in 60 days, though snapshots come about monthly.
