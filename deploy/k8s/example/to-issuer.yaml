# This lets `publish` reach the hospital's OpenID Connect issuer. Add `ingest` if senders bring OAuth2 tokens.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-issuer
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [publish]}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 192.0.2.14/32}
      ports: [{port: 443}]
