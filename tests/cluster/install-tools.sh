#!/usr/bin/env bash
# Installs the servers that the cluster tests run, from conda-forge, into the folder given. Kafka comes from Maven.
set -euo pipefail
if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed, so the tests that need Kafka, Redis or Kubernetes will skip." >&2
    exit 0
fi
mkdir -p "$1"
tools=$(realpath "$1")
micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$tools/env" \
    openssl redis-server etcd kubernetes-server kubernetes-client kustomize docker-compose
touch "$tools/installed"
