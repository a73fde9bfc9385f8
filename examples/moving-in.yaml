# A read-only copy of a running Redis. Remove replicaOf to cut over. First create the Secret:
#   kubectl create secret generic old-redis --from-literal=password=...
apiVersion: russet.dev/v1
kind: RedisSentinel
metadata:
  name: sessions
spec:
  replicas: 1
  replicaOf:
    host: redis.example.com
    passwordSecret: old-redis
