# Two servers and three workers. PostgreSQL and NATS are your own. First:
#
#   kubectl create secret generic batchbox \
#     --from-literal BATCHBOX_REPOSITORY=postgres://… --from-literal BATCHBOX_NATS=nats://…
#   kubectl create secret generic batchbox-config --from-file batchbox.toml
#
# That file says `folder = "/data/tenants"`, and gives each tenant its databases.

apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: batchbox-files
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batchbox-server
spec:
  replicas: 2
  selector:
    matchLabels: { app: batchbox-server }
  template:
    metadata:
      labels: { app: batchbox-server }
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: server
          image: batchbox
          args: [serve, --listen, "0.0.0.0:7420", --config, /config/batchbox.toml]
          envFrom: [{ secretRef: { name: batchbox } }]
          ports: [{ containerPort: 7420 }]
          readinessProbe:
            httpGet: { path: /healthz, port: 7420 }
          volumeMounts:
            - { name: files, mountPath: /data }
            - { name: config, mountPath: /config }
      volumes:
        - { name: files, persistentVolumeClaim: { claimName: batchbox-files } }
        - { name: config, secret: { secretName: batchbox-config } }
---
apiVersion: v1
kind: Service
metadata:
  name: batchbox
spec:
  selector: { app: batchbox-server }
  ports: [{ port: 7420 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batchbox-worker
spec:
  replicas: 3
  selector:
    matchLabels: { app: batchbox-worker }
  template:
    metadata:
      labels: { app: batchbox-worker }
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      # Longer than a plugin's call may take, so that a worker reaches its commits.
      terminationGracePeriodSeconds: 90
      containers:
        - name: worker
          image: batchbox
          args: [worker, --slots, "2", --config, /config/batchbox.toml]
          envFrom: [{ secretRef: { name: batchbox } }]
          resources:
            requests: { cpu: "2", memory: 4Gi }
          volumeMounts:
            - { name: files, mountPath: /data }
            - { name: config, mountPath: /config }
      volumes:
        - { name: files, persistentVolumeClaim: { claimName: batchbox-files } }
        - { name: config, secret: { secretName: batchbox-config } }
