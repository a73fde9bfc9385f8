groups:
  - name: russet
    rules:
      - alert: RussetUnavailable
        expr: russet_deployment_condition{condition="Available"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A shard of {{ $labels.namespace }}/{{ $labels.name }} has no primary"
      - alert: RussetNotReady
        expr: russet_deployment_condition{condition="Ready"} == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has not been Ready for 30 minutes"
      - alert: RussetNotFaultTolerant
        expr: russet_deployment_condition{condition="FaultTolerant"} == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The loss of one node or zone would stop a shard of {{ $labels.namespace }}/{{ $labels.name }}"
      - alert: RussetNotDurable
        expr: russet_deployment_condition{condition="Durable"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One fault could lose acknowledged writes of {{ $labels.namespace }}/{{ $labels.name }}"
      - alert: RussetSlowCommits
        expr: >-
          rate(russet_timed_commits_seconds_total{kind=~"Redis.+"}[5m])
          / rate(russet_timed_commits_total{kind=~"Redis.+"}[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes on {{ $labels.namespace }}/{{ $labels.pod }} wait over 50 ms for a replica or the volume"
      - alert: RussetNotArchiving
        expr: russet_deployment_condition{condition="Archiving"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The archive of {{ $labels.namespace }}/{{ $labels.name }} is failing or behind"
      - alert: RussetNotMirrored
        expr: russet_deployment_condition{condition="Mirrored"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A mirror of {{ $labels.namespace }}/{{ $labels.name }}'s archive is failing or behind"
      - alert: RussetBackupDoesNotRestore
        expr: russet_deployment_condition{condition="Verified"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The last trial restore of {{ $labels.namespace }}/{{ $labels.name }} failed"
      - alert: RussetCredentialsNotLoaded
        expr: russet_deployment_condition{condition="CredentialsLoaded"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.namespace }}/{{ $labels.name }} lacks what its Secrets hold"
      - alert: RussetMemoryNearlyFull
        expr: russet_deployment_condition{condition="MemoryPressure"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A server of {{ $labels.namespace }}/{{ $labels.name }} is above 90% of maxmemory"
      - alert: RussetVolumeNearlyFull
        expr: russet_deployment_condition{condition="VolumePressure"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A volume of {{ $labels.namespace }}/{{ $labels.name }} is over 80% full"
      - alert: RussetWriteLogFailing
        expr: redis_aof_last_write_status{kind=~"Redis.+"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot write its log"
      - alert: RussetRepeatedFullSyncs
        expr: delta(redis_replica_resyncs_full{kind=~"Redis.+"}[1h]) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} keeps sending full copies; its backlog may be too small"
      - alert: RussetOperatorDown
        expr: absent(russet_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No operator is leading, so the alerts on conditions cannot fire"
