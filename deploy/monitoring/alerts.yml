# Each alert has an entry under its name in docs/runbook.md.
groups:
  - name: febris
    rules:
      # A service that never started has no target, and so each is named.
      - alert: FebrisServiceDown
        expr: >-
          max by (service) (absent(up{job="febris", service="ingest"}) or absent(up{job="febris", service="scoring"})
          or absent(up{job="febris", service="scans"}) or absent(up{job="febris", service="publish"})
          or max by (service) (up{job="febris"}) == 0) and on () up{job="febris"}
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No replica of {{ $labels.service }} is answering"}

      - alert: FebrisNotScraped
        expr: absent(up{job="febris"})
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Prometheus has found no Febris service"}

      - alert: FebrisStorageFailing
        expr: >-
          min by (service) (febris_storage_up) == 0
          or sum by (service) (rate(febris_requests_unavailable_total[2m])) > 0
        for: 3m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.service }} cannot reach its log or its state"}

      - alert: FebrisStageFailing
        expr: sum by (worker) (rate(febris_worker_errors_total[2m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Every try of {{ $labels.worker }} is failing"}

      - alert: FebrisNotReady
        expr: min by (service) (febris_ready) == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A replica of {{ $labels.service }} is running, but one of its stages does no work"}

      - alert: FebrisStandingBy
        expr: max by (service) (febris_standing_by) == 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "A replica of {{ $labels.service }} scores nobody, as it differs from the others"}

      - alert: FebrisReplayOwed
        expr: max(febris_replay_owed) == 1
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "Some charts lack facts, and reassure nobody until a replay"}

      - alert: FebrisLagging
        expr: max by (stage) (min_over_time(febris_lag[5m])) > 200 or max by (stage) (febris_rebuilding) == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.stage }} is behind, so assessments are out of date"}

      - alert: FebrisAssessmentsSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(febris_assessment_delay_seconds_bucket[10m]))) > 15
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "One assessment in twenty takes over 15 seconds"}

      - alert: FebrisFeedQuiet
        expr: sum(increase(febris_entries_total[30m])) == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Nothing has arrived for half an hour"}

      - alert: FebrisInputRefused
        expr: sum(rate(febris_bodies_refused_total[10m])) > 0 or sum(rate(febris_requests_denied_total[10m])) > 0.05
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Requests keep being refused, and are not stored"}

      - alert: FebrisSetAsideHigh
        expr: >-
          sum(increase(febris_entries_total{fate="set-aside"}[30m])) > 20
          and sum(rate(febris_entries_total{fate="set-aside"}[30m])) / sum(rate(febris_entries_total[30m])) > 0.02
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Over 2% of input is being set aside"}

      # Most of any feed has codes that no model needs, so only a rise means anything.
      - alert: FebrisUnmappedRising
        expr: >-
          sum(rate(febris_unknown_codes_total[1h])) / sum(rate(febris_entries_total[1h]))
          > 0.1 + sum(rate(febris_unknown_codes_total[1d] offset 1h)) / sum(rate(febris_entries_total[1d] offset 1h))
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Unknown codes are much commoner than over the last day"}

      - alert: FebrisNoModel
        expr: min by (model) (febris_model_loaded{lane="live"}) == 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.model }} has no live model"}

      - alert: FebrisPatientsParked
        expr: max by (stage) (febris_parked_patients) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.stage }} cannot score some patients"}

      - alert: FebrisAbstaining
        expr: >-
          sum by (model) (increase(febris_assessments_total{lane="live", verdict="insufficient-data"}[6h])) > 30
          and sum by (model) (rate(febris_assessments_total{lane="live", verdict="insufficient-data"}[6h]))
          / sum by (model) (rate(febris_assessments_total{lane="live"}[6h])) > 0.9
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.model }} nearly always has too little data"}

      - alert: FebrisEventsMissed
        expr: max(min_over_time(febris_subscription_events_missed[10m])) > max(febris_subscription_events_missed offset 1h)
        labels: {severity: page}
        annotations: {summary: "A Subscription has counted events that never arrived"}

      - alert: FebrisPullInTrouble
        expr: max(febris_pulls{state!="ok"}) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A pull from the EHR is failing, behind or silent"}

      - alert: FebrisBackLoadStalled
        expr: max(febris_back_loads_stalled) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A back-load stopped before it was whole, and holds back writes"}

      - alert: FebrisScansUnread
        expr: max(min_over_time(febris_scans_unread[30m])) > 0
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "Scans are waiting to be read"}

      - alert: FebrisNpvBelowTarget
        # A cut that is still earning its certificate has promised nothing.
        expr: >-
          max by (model, lane, stratum) (febris_realised_npv_at_best - febris_target_npv) < 0
          unless on (model, lane, stratum) febris_certificate_progress < 1
        for: 15m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.model }} ({{ $labels.lane }}) clears more infections than it may"}

      - alert: FebrisCutStopped
        expr: max by (model, stratum) (febris_cut_stopped{lane="live"}) == 1
        labels: {severity: page}
        annotations: {summary: "{{ $labels.model }} missed its target NPV, and has stopped clearing ({{ $labels.stratum }})"}

      - alert: FebrisCutsSuspended
        expr: max by (model) (febris_cuts_suspended) == 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.model }} clears nobody, as its outcomes cannot be read"}

      - alert: FebrisInputDrift
        expr: >-
          max by (model, lane, input) (febris_input_drift) > 0.25
          and on (model, lane) max by (model, lane) (febris_drift_admissions) >= 100
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.input }} is no longer as {{ $labels.model }} knew it in training"}

      - alert: FebrisWriteBackStuck
        expr: max(min_over_time(febris_write_backlog[10m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Assessments are not reaching the EHR"}

      - alert: FebrisWritesRejected
        expr: max(febris_write_rejected) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The EHR is rejecting some assessments"}
