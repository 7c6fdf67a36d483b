apiVersion: 1
providers:
  - {name: Febris, folder: Febris, type: file, options: {path: /var/lib/grafana/dashboards}}
