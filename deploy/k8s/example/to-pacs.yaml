apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-pacs
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: scans}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 192.0.2.11/32}
      ports: [{port: 443}]
