# It fetches and reads scans, and is the only service that is given the PACS's token.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -scans
labels:
  - pairs: {app.kubernetes.io/name: febris, app.kubernetes.io/component: scans}
    includeSelectors: true
resources: [../../service]
components: [../../parts/redis, ../../parts/models, ../../parts/scans]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args, value: [run, scans]}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: FEBRIS_PACS_TOKEN, valueFrom: {secretKeyRef: {name: febris, key: pacs-token, optional: true}}}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - op: add
        path: /spec/metrics
        value:
          - type: External
            external:
              metric: {name: febris_lag, selector: {matchLabels: {stage: scans}}}
              target: {type: AverageValue, averageValue: "50"}
