apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: febris-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
