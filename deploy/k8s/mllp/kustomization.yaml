# HL7 v2 over MLLP, with TLS and senders' certificates. It is optional: list this folder among your overlay's components.
# It lets nobody through the network policies. Name the senders in a policy like the example's from-senders.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml]
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/component=ingest}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: febris-ingest
      spec:
        template:
          spec:
            containers:
              - name: febris
                ports:
                  - {name: mllp, containerPort: 2575}
                env:
                  - {name: FEBRIS_MLLP_PORT, value: "2575"}
                  - {name: FEBRIS_MLLP_CERTIFICATE, value: /etc/febris-mllp/certificate.pem}
                  - {name: FEBRIS_MLLP_KEY, value: /etc/febris-mllp/key.pem}
                  - {name: FEBRIS_MLLP_CLIENT_CA, value: /etc/febris-mllp/senders.pem}
                volumeMounts:
                  - {name: mllp, mountPath: /etc/febris-mllp, readOnly: true}
            volumes:
              - name: mllp
                secret: {secretName: febris-mllp, defaultMode: 0440}
