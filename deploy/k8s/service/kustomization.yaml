# What every service has. Each adds its suffix, its label and its arguments.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../pod, around.yaml]
patches:
  - path: serving.yaml
