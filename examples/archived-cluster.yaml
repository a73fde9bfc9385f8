# A cluster that streams every write to S3. kind/minio.yaml has a bucket to try it with. For your own, make the Secret:
#   kubectl create secret generic s3-keys --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
apiVersion: russet.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  shards: 3
  replicasPerShard: 1
  resources:
    limits:
      memory: 512Mi
  persistence:
    size: 2Gi
  backup:
    destination: s3://backups/shop
    s3:
      endpoint: http://minio:9000
      credentialsSecret: s3-keys
