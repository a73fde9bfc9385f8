# promtool test rules e2e/alerts.yaml
rule_files: [../charts/russet/files/alerts.yaml]
tests:
  - name: each condition alerts only once it has been bad for long enough
    interval: 1m
    input_series:
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="Available"}', values: 1x10 0x60}
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="Ready"}', values: 1x10 0x60}
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="Archiving"}', values: 1x10 0x60}
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="Mirrored"}', values: 1x10 0x60}
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="Verified"}', values: 1x10 0x60}
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="CredentialsLoaded"}', values: 1x10 0x60}
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="MemoryPressure"}', values: 0x10 1x60}
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="VolumePressure"}', values: 0x10 1x60}
    alert_rule_test:
      - {alertname: RussetUnavailable, eval_time: 11m}
      - alertname: RussetUnavailable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: Available, severity: critical}
            exp_annotations: {summary: A shard of a/shop has no primary}
      - {alertname: RussetNotReady, eval_time: 40m}
      - alertname: RussetNotReady
        eval_time: 41m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: Ready, severity: warning}
            exp_annotations: {summary: a/shop has not been Ready for 30 minutes}
      - {alertname: RussetNotArchiving, eval_time: 15m}
      - alertname: RussetNotArchiving
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: Archiving, severity: critical}
            exp_annotations: {summary: The archive of a/shop is failing or behind}
      - {alertname: RussetNotMirrored, eval_time: 25m}
      - alertname: RussetNotMirrored
        eval_time: 26m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: Mirrored, severity: warning}
            exp_annotations: {summary: "A mirror of a/shop's archive is failing or behind"}
      - {alertname: RussetBackupDoesNotRestore, eval_time: 11m}
      - alertname: RussetBackupDoesNotRestore
        eval_time: 12m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: Verified, severity: critical}
            exp_annotations: {summary: The last trial restore of a/shop failed}
      - {alertname: RussetCredentialsNotLoaded, eval_time: 25m}
      - alertname: RussetCredentialsNotLoaded
        eval_time: 26m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: CredentialsLoaded, severity: warning}
            exp_annotations: {summary: A node of a/shop lacks what its Secrets hold}
      - {alertname: RussetMemoryNearlyFull, eval_time: 15m}
      - alertname: RussetMemoryNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: MemoryPressure, severity: warning}
            exp_annotations: {summary: A server of a/shop is above 90% of maxmemory}
      - {alertname: RussetVolumeNearlyFull, eval_time: 15m}
      - alertname: RussetVolumeNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: VolumePressure, severity: warning}
            exp_annotations: {summary: A volume of a/shop is over 80% full}
  - name: a failing log and repeated copies alert, but not for another Redis or a single copy
    interval: 1m
    input_series:
      - {series: 'redis_aof_last_write_status{namespace="a", pod="shop-0-0", kind="RedisCluster"}', values: 0x60}
      - {series: 'redis_aof_last_write_status{namespace="a", pod="stock"}', values: 0x60}
      - {series: 'redis_replica_resyncs_full{namespace="a", pod="shop-0-0", kind="RedisCluster"}', values: 0+1x60}
      - {series: 'redis_replica_resyncs_full{namespace="a", pod="shop-1-0", kind="RedisCluster"}', values: 0x30 1x30}
    alert_rule_test:
      - alertname: RussetWriteLogFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: a, pod: shop-0-0, kind: RedisCluster, severity: critical}
            exp_annotations: {summary: a/shop-0-0 cannot write its log}
      - alertname: RussetRepeatedFullSyncs
        eval_time: 60m
        exp_alerts:
          - exp_labels: {namespace: a, pod: shop-0-0, kind: RedisCluster, severity: warning}
            exp_annotations: {summary: a/shop-0-0 keeps sending full copies; its backlog may be too small}
  - name: an operator that only waits does not count
    interval: 1m
    input_series:
      - {series: 'russet_operator_leader{pod="one"}', values: 1x10 stale}
      - {series: 'russet_operator_leader{pod="two"}', values: 0x60}
    alert_rule_test:
      - {alertname: RussetOperatorDown, eval_time: 10m}
      - alertname: RussetOperatorDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No operator is leading, so the alerts on conditions cannot fire"}
  - name: commits alert when they are on one copy, or slow
    interval: 1m
    input_series:
      - {series: 'russet_deployment_condition{namespace="a", name="shop", condition="Durable"}', values: 1x10 0x60}
      - {series: 'russet_timed_commits_total{namespace="a", pod="slow", kind="RedisCluster"}', values: 0+100x60}
      - {series: 'russet_timed_commits_seconds_total{namespace="a", pod="slow", kind="RedisCluster"}', values: 0+6x60}
      - {series: 'russet_timed_commits_total{namespace="a", pod="quick", kind="RedisCluster"}', values: 0+100x60}
      - {series: 'russet_timed_commits_seconds_total{namespace="a", pod="quick", kind="RedisCluster"}', values: 0+4x60}
    alert_rule_test:
      - {alertname: RussetNotDurable, eval_time: 25m}
      - alertname: RussetNotDurable
        eval_time: 26m
        exp_alerts:
          - exp_labels: {namespace: a, name: shop, condition: Durable, severity: warning}
            exp_annotations: {summary: One fault could lose acknowledged writes of a/shop}
      - {alertname: RussetSlowCommits, eval_time: 9m}
      - alertname: RussetSlowCommits
        eval_time: 12m
        exp_alerts:
          - exp_labels: {namespace: a, pod: slow, kind: RedisCluster, severity: warning}
            exp_annotations: {summary: Writes on a/slow wait over 50 ms for a replica or the volume}
