# This is apart from febris-ingest, so that an overlay can give it a load balancer without exposing plain HTTP.
apiVersion: v1
kind: Service
metadata:
  name: febris-mllp
  labels: {app.kubernetes.io/name: febris, app.kubernetes.io/component: ingest}
spec:
  selector: {app.kubernetes.io/name: febris, app.kubernetes.io/component: ingest}
  ports:
    - {name: mllp, port: 2575, targetPort: mllp}
