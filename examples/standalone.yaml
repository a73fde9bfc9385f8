# One server, used as a cache.
apiVersion: russet.dev/v1
kind: RedisStandalone
metadata:
  name: cache
spec:
  resources:
    limits:
      memory: 256Mi
  memory:
    policy: allkeys-lfu
  persistence:
    whenDeleted: Delete
