# It runs every model. It writes to the models' volume only to record that a rule-out's cut has stopped.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -scoring
labels:
  - pairs: {app.kubernetes.io/name: febris, app.kubernetes.io/component: scoring}
    includeSelectors: true
resources: [../../service]
components: [../../parts/redis, ../../parts/models-writable]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args, value: [run, scoring]}
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: 500m, memory: 1Gi}}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - op: add
        path: /spec/metrics
        value:
          - type: External
            external:
              metric: {name: febris_lag, selector: {matchLabels: {stage: scoring}}}
              target: {type: AverageValue, averageValue: "1000"}
