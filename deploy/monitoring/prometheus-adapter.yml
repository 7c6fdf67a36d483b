# A rule for prometheus-adapter, which gives the autoscalers their lag. Every replica reports its whole stage's, hence max.
externalRules:
  - seriesQuery: febris_lag
    resources: {namespaced: false}
    metricsQuery: max by (stage) (febris_lag{<<.LabelMatchers>>})
