apiVersion: v1
kind: Service
metadata:
  name: febris
spec:
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: febris
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: febris}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: febris
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: febris}
  minReplicas: 2
  maxReplicas: 12  # a consumer has no use for more replicas than partitions
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}  # each change of replicas empties the chart caches
