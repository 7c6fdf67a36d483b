# A scrape job for Prometheus in Kubernetes. The alerts and dashboards expect job="febris" and a `service` label.
scrape_configs:
  - job_name: febris
    scrape_interval: 15s
    scrape_timeout: 15s
    authorization: {credentials_file: /etc/prometheus/secrets/febris/token}
    kubernetes_sd_configs:
      - {role: pod, namespaces: {names: [febris]}}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape], regex: "true", action: keep}
      # Each of a pod's ports is found as a target, and ingest may have one for MLLP.
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: http, action: keep}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], target_label: service}
