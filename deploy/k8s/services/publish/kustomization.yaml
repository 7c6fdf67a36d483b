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
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: FEBRIS_OIDC_CLIENT_SECRET, valueFrom: {secretKeyRef: {name: febris, key: oidc-client-secret, optional: true}}}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: FEBRIS_ALLOWED_HOSTS
          value: $(FEBRIS_ALLOWED_HOSTS),febris-publish,febris-publish.febris,febris-publish.febris.svc,febris-publish.febris.svc.cluster.local
  - target: {kind: Deployment}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: febris
      spec:
        template:
          spec:
            containers:
              - name: febris
                volumeMounts:
                  - {mountPath: /var/lib/febris/scans, readOnly: true}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - op: add
        path: /spec/metrics
        value:
          - type: External
            external:
              metric: {name: febris_lag, selector: {matchLabels: {stage: ledger}}}
              target: {type: AverageValue, averageValue: "1000"}
