# Add your platform's annotation for an internal load balancer.
apiVersion: v1
kind: Service
metadata:
  name: febris-mllp
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local  # keeps the sender's address, which from-senders.yaml goes by
  loadBalancerSourceRanges: [192.0.2.12/32]
