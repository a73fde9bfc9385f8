# A primary, two replicas and three Sentinels. A client that knows no Sentinel connects to queue:6379.
apiVersion: russet.dev/v1
kind: RedisSentinel
metadata:
  name: queue
spec:
  replicas: 2
  sentinels: 3
  resources:
    limits:
      memory: 512Mi
