# An S3 server, and a pod to run redis-cli in. They stay off the nodes that are drained.
# The runner fills in the node.
apiVersion: v1
kind: Namespace
metadata: {name: tools}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tools, namespace: tools}
---
apiVersion: v1
kind: Pod
metadata: {name: minio, namespace: tools, labels: {app: minio}}
spec:
  serviceAccountName: tools
  nodeName: CONTROL_PLANE
  containers:
    - name: minio
      image: quay.io/minio/minio
      imagePullPolicy: IfNotPresent
      resources: {requests: {cpu: 100m}}
      command: [sh, -c, "mkdir -p /data/backups && exec minio server /data"]
      env:
        - {name: MINIO_ROOT_USER, value: e2e-access}
        - {name: MINIO_ROOT_PASSWORD, value: e2e-secret}
      readinessProbe:
        httpGet: {path: /minio/health/ready, port: 9000}
        periodSeconds: 2
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: minio, namespace: tools}
spec:
  selector: {app: minio}
  ports: [{port: 9000}]
---
apiVersion: v1
kind: Pod
metadata: {name: client, namespace: tools}
spec:
  serviceAccountName: tools
  nodeName: CONTROL_PLANE
  containers:
    - name: client
      image: redis:8
      imagePullPolicy: IfNotPresent
      resources: {requests: {cpu: 100m}}
      command: [sleep, "86400"]
