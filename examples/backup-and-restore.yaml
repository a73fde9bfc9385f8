# What `russet backup rediscluster/shop` creates.
apiVersion: russet.dev/v1
kind: RedisBackup
metadata:
  name: before-migration
spec:
  source: {kind: RedisCluster, name: shop}
---
# What `russet restore rediscluster/shop --time ... --into rediscluster/shop-copy` creates.
apiVersion: russet.dev/v1
kind: RedisRestore
metadata:
  name: undo-migration
spec:
  source: {kind: RedisCluster, name: shop}
  time: "2026-12-25T10:15:30.250Z"
  into: {kind: RedisCluster, name: shop-copy}
