# Prometheus alert rules for Mailover. docs/runbook.md says what to do about each.
groups:
  - name: mailover
    rules:
      # "Not closed", because an open circuit is half open for each probe.
      - alert: MailoverCircuitOpen
        expr: mailover_provider_circuit_state{state="closed"} == 0 unless ignoring (state) mailover_provider_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} is failing, and gets only probes"
          runbook: docs/runbook.md#mailovercircuitopen

      # The retry budget holds failed retries to a tenth, so the mark is below that.
      - alert: MailoverRetryShareHigh
        expr: |
          rate(mailover_retries_total[10m]) / sum without (outcome) (rate(mailover_attempts_total[10m])) > 0.05
          and increase(mailover_retries_total[10m]) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.provider }} are retries"
          runbook: docs/runbook.md#mailoverretrysharehigh

      - alert: MailoverQueueAgeing
        expr: mailover_queue_age_seconds > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Mail has been waiting for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#mailoverqueueageing

      # The counter, because retries and retention lower the gauge. A few bad
      # addresses are normal, so those count only in numbers.
      - alert: MailoverDeadLettersGrowing
        expr: |
          sum without (status) (increase(mailover_messages_ended_total{status=~"failed|partial", reason=~"expired|attempts_exhausted|unfit"}[15m])) > 0
          or sum without (status) (increase(mailover_messages_ended_total{status=~"failed|partial", reason=~"rejected|suppressed"}[15m])) > 50
        labels: {severity: warning}
        annotations:
          summary: "Mail is ending unsent, as {{ $labels.reason }}"
          runbook: docs/runbook.md#mailoverdeadlettersgrowing

      - alert: MailoverUncertainMail
        expr: sum without (status, reason) (increase(mailover_messages_ended_total{status="uncertain"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some mail may not have gone out, and will not be sent again
          runbook: docs/runbook.md#mailoveruncertainmail

      # No "for": silent_after has passed already.
      - alert: MailoverUnconfirmedMail
        expr: mailover_provider_unconfirmed == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.provider }} accepts mail and reports none delivered"
          runbook: docs/runbook.md#mailoverunconfirmedmail

      - alert: MailoverConfigBroken
        expr: mailover_config_broken == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The configuration file is broken, and a restart would fail
          runbook: docs/runbook.md#mailoverconfigbroken

      # An average, because a disk that is nearly full takes some writes.
      - alert: MailoverDatabaseNotWritable
        expr: avg_over_time(mailover_database_writable[3m]) < 0.7
        labels: {severity: critical}
        annotations:
          summary: The database takes no writes, so mail is refused and none is sent
          runbook: docs/runbook.md#mailoverdatabasenotwritable
