# An idle pod for `kubectl exec`: the place to install models, and to run the other commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -tools
labels:
  - pairs: {app.kubernetes.io/name: febris, app.kubernetes.io/component: tools}
    includeSelectors: true
resources: [../pod]
components: [../parts/redis, ../parts/models-writable, ../parts/scans]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: febris
      spec:
        template:
          spec:
            terminationGracePeriodSeconds: 1
            containers:
              - name: febris
                command: [sleep, infinity]
                resources:
                  requests: {cpu: 10m, memory: 64Mi}
