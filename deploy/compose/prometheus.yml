global:
  scrape_interval: 15s
  scrape_timeout: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: febris
    authorization: {credentials_file: /run/secrets/token}
    dns_sd_configs:  # finds every replica
      - {names: [ingest, scoring, scans, publish], type: A, port: 8080}
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: service}
