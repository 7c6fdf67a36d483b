apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -publish
labels:
  - pairs: {app.kubernetes.io/name: febris, app.kubernetes.io/component: publish}
    includeSelectors: true
resources: [../../service]
components: [../../parts/redis, ../../parts/scans, ../../parts/models]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args, value: [run, publish]}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: FEBRIS_EHR_TOKEN, valueFrom: {secretKeyRef: {name: febris, key: ehr-token, optional: true}}}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - op: add
        path: /spec/metrics
        value:
          - type: External
            external:
              metric: {name: febris_lag, selector: {matchLabels: {stage: ledger}}}
              target: {type: AverageValue, averageValue: "1000"}
