# A new cluster of five shards, filled from shop's archive as it was at one moment.
apiVersion: russet.dev/v1
kind: RedisCluster
metadata:
  name: shop-wider
spec:
  shards: 5
  restoreFrom:
    source: s3://backups/shop
    time: "2026-12-25T10:15:30.250Z"
    s3:
      endpoint: http://minio:9000
      credentialsSecret: s3-keys
