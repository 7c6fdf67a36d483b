apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: febris
      spec:
        template:
          spec:
            containers:
              - name: febris
                env:
                  - name: FEBRIS_REDIS
                    valueFrom: {secretKeyRef: {name: febris, key: redis-url}}
