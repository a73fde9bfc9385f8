# An S3 server to try the examples with, with the bucket `backups` and the Secret that they name.
# It keeps nothing when its pod goes, and its keys are public.
apiVersion: v1
kind: Secret
metadata:
  name: s3-keys
stringData:
  AWS_ACCESS_KEY_ID: example-access
  AWS_SECRET_ACCESS_KEY: example-secret
---
apiVersion: v1
kind: Pod
metadata:
  name: minio
  labels: {app: minio}
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: minio
      image: quay.io/minio/minio
      imagePullPolicy: IfNotPresent
      command: [sh, -c, "mkdir -p /data/s3/backups && exec minio server /data/s3 --certs-dir /data/certs"]
      env:
        - name: MINIO_ROOT_USER
          valueFrom: {secretKeyRef: {name: s3-keys, key: AWS_ACCESS_KEY_ID}}
        - name: MINIO_ROOT_PASSWORD
          valueFrom: {secretKeyRef: {name: s3-keys, key: AWS_SECRET_ACCESS_KEY}}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: minio
spec:
  selector: {app: minio}
  ports: [{port: 9000}]
