# It needs the ConfigMap and the Secret named hermes-runner: docs/reference/deployment.md makes them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hermes-runner
spec:
  replicas: 2
  selector:
    matchLabels: {app: hermes-runner}
  template:
    metadata:
      labels: {app: hermes-runner}
    spec:
      # A runner needs 15 s to save its agents' work and release their claims.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runner
          image: registry.example.com/hermes-runner:latest
          envFrom:
            - secretRef: {name: hermes-runner}
          livenessProbe:
            exec:
              command: [hermes, issues, status]
            initialDelaySeconds: 60
            periodSeconds: 60
            timeoutSeconds: 30
            failureThreshold: 3
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: home, mountPath: /home/runner}
      volumes:
        - name: config
          configMap: {name: hermes-runner}
        # It outlives a restart of the container, so the next runner saves what a killed one has left.
        - name: home
          emptyDir: {}
