# The pod that every workload starts from. Each one renames it and sets its arguments.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: febris
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would be named FEBRIS_*, like settings
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # or each start would go through every stored scan
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: febris
          image: febris
          envFrom:
            - configMapRef: {name: febris-settings}
          env:
            # Rights are refused without their tokens, which only a pod that serves requests is given.
            - {name: FEBRIS_RIGHTS, value: ""}
            - name: FEBRIS_KAFKA_PASSWORD
              valueFrom: {secretKeyRef: {name: febris, key: kafka-password, optional: true}}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: site, mountPath: /etc/febris, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: site
          configMap: {name: febris-site}
        - name: scratch
          emptyDir: {sizeLimit: 256Mi}
