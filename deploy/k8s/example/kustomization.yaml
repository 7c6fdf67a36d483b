# Copy this folder, and change every value in it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: febris
resources:
  - ../base
  # - ../pull  # for an EHR that does not push
  - gateway.yaml
  - to-ehr.yaml
  - to-pacs.yaml
  # - to-issuer.yaml  # for signing in by OpenID Connect, with the three settings below
  - from-senders.yaml  # If nothing sends by MLLP, delete this line and the next two.
components: [../mllp]
patches: [{path: mllp-address.yaml}]
images:
  - {name: febris, newName: registry.hospital.example/febris, newTag: 0.2.0}
configMapGenerator:
  - name: febris-settings
    behavior: merge
    literals:
      - FEBRIS_KAFKA=kafka-bootstrap.data.svc:9093
      - FEBRIS_KAFKA_USERNAME=febris
      - FEBRIS_EHR_URL=https://ehr.hospital.example/fhir
      - FEBRIS_PACS_URL=https://pacs.hospital.example/dicom-web
      - FEBRIS_PUBLIC_URL=https://febris.hospital.example
      # - FEBRIS_OIDC_ISSUER=https://login.hospital.example
      # - FEBRIS_OIDC_CLIENT_ID=febris
      # - FEBRIS_OIDC_RIGHTS=doctors=read,nurses=read+follow-up
  - name: febris-site  # mounted at /etc/febris, so a certificate for FEBRIS_KAFKA_CA can go here too
    behavior: replace
    files: [site.toml]
