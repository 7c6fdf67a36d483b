# Each alert stays quiet through what is normal, and then fires. Run with: promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: up{job="febris", service="ingest", instance="a"}
        values: 1x4 stale
      - series: up{job="febris", service="scoring", instance="a"}
        values: 0x20
      - series: up{job="febris", service="scoring", instance="b"}
        values: 1x20
      - series: up{job="febris", service="publish", instance="a"}
        values: 1x4 0x16
      - series: up{job="febris", service="retired", instance="a"}
        values: 1x4 stale
    alert_rule_test:
      - {alertname: FebrisServiceDown, eval_time: 1m}
      - alertname: FebrisServiceDown
        eval_time: 4m
        exp_alerts:
          - &never-started
            exp_labels: {severity: page, service: scans}
            exp_annotations: {summary: "No replica of scans is answering"}
      - alertname: FebrisServiceDown
        eval_time: 15m
        exp_alerts:
          - *never-started
          - exp_labels: {severity: page, service: ingest}
            exp_annotations: {summary: "No replica of ingest is answering"}
          - exp_labels: {severity: page, service: publish}
            exp_annotations: {summary: "No replica of publish is answering"}
  - interval: 1m
    input_series:
      - series: up{job="febris"}
        values: 1x4 stale
    alert_rule_test:
      - {alertname: FebrisNotScraped, eval_time: 4m}
      - alertname: FebrisNotScraped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page, job: febris}
            exp_annotations: {summary: "Prometheus has found no Febris service"}
  - interval: 1m
    input_series:
      - series: febris_storage_up{service="alpha"}
        values: 1 0 1 1 1 0x10
    alert_rule_test:
      - {alertname: FebrisStorageFailing, eval_time: 4m}
      - alertname: FebrisStorageFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page, service: alpha}
            exp_annotations: {summary: "alpha cannot reach its log or its state"}
  - interval: 1m
    input_series:
      - series: febris_worker_errors_total{worker="alpha"}
        values: 0 1x8 1+12x15
    alert_rule_test:
      - {alertname: FebrisStageFailing, eval_time: 8m}
      - alertname: FebrisStageFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page, worker: alpha}
            exp_annotations: {summary: "Every try of alpha is failing"}
  - interval: 1m
    input_series:
      - series: febris_ready{service="alpha"}
        values: 0 0 1 0x40
    alert_rule_test:
      - {alertname: FebrisNotReady, eval_time: 6m}
      - alertname: FebrisNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, service: alpha}
            exp_annotations: {summary: "A replica of alpha is running, but one of its stages does no work"}
  - interval: 1m
    input_series:
      - series: febris_standing_by{service="alpha"}
        values: 1 1 0 1x40
    alert_rule_test:
      - {alertname: FebrisStandingBy, eval_time: 16m}
      - alertname: FebrisStandingBy
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, service: alpha}
            exp_annotations: {summary: "A replica of alpha scores nobody, as it differs from the others"}
  - interval: 1m
    input_series:
      - series: febris_replay_owed{service="alpha"}
        values: 1 1 0 1x40
    alert_rule_test:
      - {alertname: FebrisReplayOwed, eval_time: 31m}
      - alertname: FebrisReplayOwed
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Some charts lack facts, and reassure nobody until a replay"}
  - interval: 1m
    input_series:
      - series: febris_lag{stage="alpha"}
        values: 0 9000 0 9000 0 9000 0 9000 0 300+100x20
    alert_rule_test:
      - {alertname: FebrisLagging, eval_time: 8m}
      - alertname: FebrisLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: page, stage: alpha}
            exp_annotations: {summary: "alpha is behind, so assessments are out of date"}
  - interval: 1m
    input_series:
      - series: febris_assessment_delay_seconds_bucket{le="15"}
        values: 0+10x15 150x30
      - series: febris_assessment_delay_seconds_bucket{le="60"}
        values: 0+10x45
      - series: febris_assessment_delay_seconds_bucket{le="+Inf"}
        values: 0+10x45
    alert_rule_test:
      - {alertname: FebrisAssessmentsSlow, eval_time: 15m}
      - alertname: FebrisAssessmentsSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "One assessment in twenty takes over 15 seconds"}
  - interval: 1m
    input_series:
      - series: febris_entries_total{fate="read"}
        values: 0+5x10 50x60
    alert_rule_test:
      - {alertname: FebrisFeedQuiet, eval_time: 35m}
      - alertname: FebrisFeedQuiet
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Nothing has arrived for half an hour"}
  - interval: 1m
    input_series:
      - series: febris_bodies_refused_total{status="400"}
        values: 0 1x25 1+1x30
    alert_rule_test:
      - {alertname: FebrisInputRefused, eval_time: 20m}
      - alertname: FebrisInputRefused
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Requests keep being refused, and are not stored"}
  - interval: 1m
    input_series:
      - series: febris_entries_total{fate="read"}
        values: 0+100x80
      - series: febris_entries_total{fate="set-aside"}
        values: 0+1x40 40+10x40
    alert_rule_test:
      - {alertname: FebrisSetAsideHigh, eval_time: 40m}
      - alertname: FebrisSetAsideHigh
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Over 2% of input is being set aside"}
  - interval: 1m
    input_series:
      - series: febris_entries_total{fate="read"}
        values: 0+100x250
      - series: febris_unknown_codes_total
        values: 0+60x180 10800+95x70
    alert_rule_test:
      - {alertname: FebrisUnmappedRising, eval_time: 170m}
      - alertname: FebrisUnmappedRising
        eval_time: 240m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Unknown codes are much commoner than over the last day"}
  - interval: 1m
    input_series:
      - series: febris_model_loaded{model="alpha", lane="live"}
        values: 1x4 0x20
      - series: febris_model_loaded{model="beta", lane="silent"}
        values: 0x25
    alert_rule_test:
      - {alertname: FebrisNoModel, eval_time: 12m}
      - alertname: FebrisNoModel
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, model: alpha}
            exp_annotations: {summary: "alpha has no live model"}
  - interval: 1m
    input_series:
      - series: febris_parked_patients{stage="beta"}
        values: 1 1 0 0 0 2x20
    alert_rule_test:
      - {alertname: FebrisPatientsParked, eval_time: 10m}
      - alertname: FebrisPatientsParked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, stage: beta}
            exp_annotations: {summary: "beta cannot score some patients"}
  - interval: 1m
    input_series:
      - series: febris_assessments_total{model="alpha", lane="live", verdict="insufficient-data"}
        values: 0+1x100
      - series: febris_assessments_total{model="beta", lane="live", verdict="insufficient-data"}
        values: 0+1x100
      - series: febris_assessments_total{model="beta", lane="live", verdict="baseline"}
        values: 0+1x100
    alert_rule_test:
      - {alertname: FebrisAbstaining, eval_time: 40m}
      - alertname: FebrisAbstaining
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: ticket, model: alpha}
            exp_annotations: {summary: "alpha nearly always has too little data"}
  - interval: 1m
    input_series:
      - series: febris_write_backlog
        values: 0 5 0 5 0 5 0 5 0 1+1x30
    alert_rule_test:
      - {alertname: FebrisWriteBackStuck, eval_time: 15m}
      - alertname: FebrisWriteBackStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Assessments are not reaching the EHR"}
  - interval: 1m
    input_series:
      - series: febris_write_rejected
        values: 0x4 1x30
    alert_rule_test:
      - {alertname: FebrisWritesRejected, eval_time: 15m}
      - alertname: FebrisWritesRejected
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "The EHR is rejecting some assessments"}
  - interval: 1m
    input_series:
      - series: febris_realised_npv_at_best{model="gamma", lane="live", stratum="exposed"}
        values: 0.96x20 0.94x30
      - series: febris_target_npv{model="gamma", lane="live", stratum="exposed"}
        values: 0.95x50
    alert_rule_test:
      - {alertname: FebrisNpvBelowTarget, eval_time: 20m}
      - alertname: FebrisNpvBelowTarget
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: page, model: gamma, lane: live, stratum: exposed}
            exp_annotations: {summary: "gamma (live) clears more infections than it may"}
  - interval: 1m
    input_series:
      - series: febris_realised_npv_at_best{model="gamma", lane="silent", stratum="exposed"}
        values: 0.94x50
      - series: febris_target_npv{model="gamma", lane="silent", stratum="exposed"}
        values: 0.95x50
      - series: febris_certificate_progress{model="gamma", lane="silent", stratum="exposed"}
        values: 0x50
    alert_rule_test:
      - {alertname: FebrisNpvBelowTarget, eval_time: 40m}
  - interval: 1m
    input_series:
      - series: febris_cut_stopped{model="gamma", lane="live", stratum="exposed"}
        values: 0x10 1x10
      - series: febris_cut_stopped{model="gamma", lane="silent", stratum="unexposed"}
        values: 1x21
    alert_rule_test:
      - {alertname: FebrisCutStopped, eval_time: 5m}
      - alertname: FebrisCutStopped
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page, model: gamma, stratum: exposed}
            exp_annotations: {summary: "gamma missed its target NPV, and has stopped clearing (exposed)"}
  - interval: 1m
    input_series:
      - series: febris_input_drift{model="gamma", lane="live", input="crp_mg_l"}
        values: 0.6x200
      - series: febris_drift_admissions{model="gamma", lane="live"}
        values: 0+1x200
    alert_rule_test:
      - {alertname: FebrisInputDrift, eval_time: 90m}
      - alertname: FebrisInputDrift
        eval_time: 170m
        exp_alerts:
          - exp_labels: {severity: ticket, model: gamma, lane: live, input: crp_mg_l}
            exp_annotations: {summary: "crp_mg_l is no longer as gamma knew it in training"}
  - interval: 1m
    input_series:
      - series: febris_scans_unread
        values: 0x9 1x80
    alert_rule_test:
      - {alertname: FebrisScansUnread, eval_time: 50m}
      - alertname: FebrisScansUnread
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Scans are waiting to be read"}
  - interval: 1m
    input_series:
      - series: febris_subscription_events_missed
        values: 1x70 3 3 1x20 4x30
    alert_rule_test:
      - {alertname: FebrisEventsMissed, eval_time: 72m}
      - alertname: FebrisEventsMissed
        eval_time: 110m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "A Subscription has counted events that never arrived"}
  - interval: 1m
    input_series:
      - series: febris_pulls{state="ok"}
        values: 1x30
      - series: febris_pulls{state="failing"}
        values: 0x9 1x3 0x16
      - series: febris_pulls{state="behind"}
        values: 0x13 1x16
    alert_rule_test:
      - {alertname: FebrisPullInTrouble, eval_time: 12m}
      - alertname: FebrisPullInTrouble
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "A pull from the EHR is failing, behind or silent"}
  - interval: 1m
    input_series:
      - series: febris_back_loads_stalled
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: FebrisBackLoadStalled, eval_time: 12m}
      - alertname: FebrisBackLoadStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "A back-load stopped before it was whole, and holds back writes"}
  - interval: 1m
    input_series:
      - series: febris_cuts_suspended{model="gamma"}
        values: 1x2 0x6 1x20
    alert_rule_test:
      - {alertname: FebrisCutsSuspended, eval_time: 15m}
      - alertname: FebrisCutsSuspended
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: ticket, model: gamma}
            exp_annotations: {summary: "gamma clears nobody, as its outcomes cannot be read"}
