apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: febris
resources:
  - namespace.yaml
  - volumes.yaml
  - network.yaml
  - ../tools
  - ../services/ingest
  - ../services/scoring
  - ../services/scans
  - ../services/publish
configMapGenerator:
  - name: febris-settings
    literals:
      - FEBRIS_RIGHTS=ehr=send+read,prometheus=admin
      - FEBRIS_SITE=/etc/febris/site.toml
      - FEBRIS_ALLOWED_HOSTS=localhost  # ingest and publish add their Services' names to whatever an overlay puts here
  - name: febris-site
    literals:
      - site.toml=
