apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: febris-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: febris-scans
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
