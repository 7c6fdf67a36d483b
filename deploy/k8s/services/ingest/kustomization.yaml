apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -ingest
labels:
  - pairs: {app.kubernetes.io/name: febris, app.kubernetes.io/component: ingest}
    includeSelectors: true
resources: [../../service]
components: [../../parts/scans]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args, value: [run, ingest]}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: FEBRIS_EHR_TOKEN, valueFrom: {secretKeyRef: {name: febris, key: ehr-token, optional: true}}}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: FEBRIS_ALLOWED_HOSTS
          value: $(FEBRIS_ALLOWED_HOSTS),febris-ingest,febris-ingest.febris,febris-ingest.febris.svc,febris-ingest.febris.svc.cluster.local
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - op: add
        path: /spec/metrics
        value:
          - type: Resource
            resource: {name: cpu, target: {type: AverageValue, averageValue: 600m}}
