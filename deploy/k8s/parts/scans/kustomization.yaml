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
                volumeMounts:
                  - {name: scans, mountPath: /var/lib/febris/scans}
            volumes:
              - name: scans
                persistentVolumeClaim: {claimName: febris-scans}
