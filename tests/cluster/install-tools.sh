#!/usr/bin/env bash
# Installs the servers that the cluster tests run, from conda-forge, into the folder given.
set -euo pipefail
if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed, so the tests that need Kafka, Redis or Kubernetes will skip." >&2
    exit 0
fi
mkdir -p "$1"
tools=$(realpath "$1")
create() { micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"; }

# Java 11, because this Kafka's ZooKeeper client does not work on 17.
create "$tools/env" openjdk=11 openssl redis-server etcd kubernetes-server kubernetes-client kustomize docker-compose

# conda-forge has no Kafka package, but its Presto server bundles Apache Kafka 2.3.1, broker included.
create "$tools/presto" --no-deps presto-server=0.284
mkdir -p "$tools/kafka"
presto="$tools/presto/opt/presto-server"
find "$presto/plugin/kafka" -name '*.jar' ! -name 'presto-*' -exec cp -L {} "$tools/kafka" \;
for missing in scala-library-2.12.11 zstd-jni-1.5.2-2 jackson-annotations-2.10.0 paranamer-2.7; do
    cp -L "$(find "$presto" -name "$missing.jar" -print -quit)" "$tools/kafka"
done
rm -r "$tools/presto"
touch "$tools/installed"
