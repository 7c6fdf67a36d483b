apiVersion: apps/v1
kind: Deployment
metadata:
  name: febris
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: febris}
      containers:
        - name: febris
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: FEBRIS_RIGHTS, $patch: delete}  # so that the ConfigMap's value holds
            - name: FEBRIS_TOKENS
              valueFrom: {secretKeyRef: {name: febris, key: tokens}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 1800  # The first start after an upgrade converts what Redis holds.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          lifecycle:
            preStop:  # until the Service has stopped sending it requests
              exec: {command: [sleep, "5"]}
