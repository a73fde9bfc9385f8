enabled: true
# RedisStandalone, RedisSentinel or RedisCluster.
kind: RedisSentinel
# RELEASE-redis when it is empty.
name: ""
labels: {}
annotations: {}
# As in the resource itself. The API server checks it.
spec: {}
