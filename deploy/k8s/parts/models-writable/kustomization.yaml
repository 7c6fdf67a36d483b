apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../models]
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
                volumeMounts:
                  - {mountPath: /var/lib/febris/models, readOnly: false}
