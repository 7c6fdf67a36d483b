apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-senders
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: ingest}
  policyTypes: [Ingress]
  ingress:
    - from:
        - ipBlock: {cidr: 192.0.2.12/32}  # the interface engine
      ports: [{port: mllp}]
