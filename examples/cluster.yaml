# Three shards, each a primary and a replica.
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
