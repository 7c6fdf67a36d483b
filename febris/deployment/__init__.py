"""Generates the Kubernetes manifests, the Compose stack and the dashboards for a list of models.

`files` is the repository's folder `deploy`, and most of it is copied as it is. The models' dashboard, the Compose
file and the standalone Dockerfile are made from `templates`.
"""
