apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: redisrestores.russet.dev
spec:
  group: russet.dev
  names:
    categories:
    - russet
    kind: RedisRestore
    plural: redisrestores
    singular: redisrestore
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.into.name
      name: Into
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.time
      name: Time
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Restores an archive into a new deployment, or a live one. Deleting this resource leaves the deployment.
        properties:
          spec:
            properties:
              archive:
                description: '`s3://bucket/prefix`: an archive, or your own RDB file or AOF.'
                maxLength: 1024
                nullable: true
                pattern: ^s3://[^/\s]+(/.*)?$
                type: string
                x-kubernetes-validations:
                - message: must have a bucket's name after s3://; a host, a port and keys belong in s3
                  rule: '!self.matches(''^s3://([^/]*[@?#][^/]*|[^/]*:[0-9]*)(/|$)'')'
                - message: must not have . or .. as a part of its prefix, or end in a space
                  rule: '!self.matches(''/[.][.]?(/|$)|[[:space:]]$'')'
              backup:
                description: 'In place of a time: a backup''s id, from `russet backup list`.'
                nullable: true
                type: string
              before:
                description: 'In place of a time: stop just short of the write at this position, from `russet log`.'
                nullable: true
                pattern: ^[0-9]+-[0-9a-f]+-[0-9]+$
                type: string
              bucketAsOf:
                description: 'Reads a versioned bucket as it was at this time, such as before the archive was deleted: `2026-12-25T10:15:30Z`.'
                maxLength: 64
                nullable: true
                pattern: ^[0-9]{4}-
                type: string
                x-kubernetes-validations:
                - message: must have its zone, as 2026-12-25T10:15:30.250Z and '2026-12-25 18:15:30+08:00' do, or be like '10m ago'
                  rule: self.matches('(?i)^(now|.* ago|.*:[0-9.]+ ?(z|utc|[+-][0-9:]+))$')
                - message: is ambiguous, as M could be minutes or months; write m for minutes, or days such as 180d
                  rule: '!self.matches(''[0-9] *M([^A-Za-z]|$)'')'
              deploymentId:
                description: Whose history to restore, where the archive holds more than one.
                nullable: true
                type: string
              expiry:
                description: Whether keys keep their `Absolute` expiry times, as when this is absent, or the time `Remaining` at the target.
                enum:
                - Absolute
                - Remaining
                - null
                nullable: true
                type: string
              into:
                description: The deployment to fill. A missing one is created, with the spec and labels that the archive keeps. From `archive` it is archived there again; a copy of `source` is not.
                properties:
                  kind:
                    description: The deployment's kind.
                    enum:
                    - RedisStandalone
                    - RedisSentinel
                    - RedisCluster
                    type: string
                  name:
                    description: The deployment's name.
                    maxLength: 40
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
              keys:
                description: Patterns, as in KEYS. Only keys that match are restored, into a deployment that exists and keeps its other data.
                items:
                  type: string
                type: array
              onConflict:
                description: 'For a key whose value without the skipped writes cannot be computed: `Stop` and list such keys, as when this is absent, or give it its `Earlier` or its `Later` value.'
                enum:
                - Stop
                - Earlier
                - Later
                - null
                nullable: true
                type: string
              overwrite:
                description: Confirms that what `into` holds is to be replaced, after a safety backup of it.
                type: boolean
              podTemplate:
                description: Overrides for the pod that first reads the archive. When absent, the source's.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              s3:
                description: How to reach the store. When absent, as the source's `backup.s3` says.
                nullable: true
                properties:
                  caSecret:
                    description: A Secret whose `ca.crt` is the certificate authority of the store, in place of the public ones.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  credentialsSecret:
                    description: A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. When absent, the pod's own identity.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  encryptionSecret:
                    description: A Secret whose `key` holds encryption keys, one on each line. The first encrypts. Keep a copy elsewhere.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  endpoint:
                    description: For a store other than AWS, such as `http://minio:9000`.
                    maxLength: 1024
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a URL with its scheme and no login or query, such as http://minio:9000
                      rule: self.matches('^https?://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$')
                  kmsKey:
                    description: A KMS key's id, ARN or alias, with which the store encrypts each new object. When absent, as the bucket says.
                    maxLength: 2048
                    nullable: true
                    pattern: ^[-_.:/0-9A-Za-z]+$
                    type: string
                  pathStyle:
                    description: Whether the bucket goes in a request's path, and not its host. When absent, true with an `endpoint`.
                    nullable: true
                    type: boolean
                  region:
                    description: Such as `eu-west-1`.
                    nullable: true
                    pattern: ^[-._0-9A-Za-z]*$
                    type: string
                  snapshotClass:
                    description: The storage class of new snapshots, such as `STANDARD_IA`. When absent, the bucket's usual one.
                    maxLength: 64
                    nullable: true
                    pattern: ^[A-Z_]+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be one that can be read at once, such as STANDARD_IA or GLACIER_IR
                      rule: self != 'GLACIER' && self != 'DEEP_ARCHIVE'
                type: object
              serviceAccountName:
                description: The identity with which its Jobs reach the store. A deployment that it creates gets that too.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              skip:
                description: Positions of writes to leave out. Later writes are kept.
                items:
                  pattern: ^[0-9]+-[0-9a-f]+-[0-9]+$
                  type: string
                type: array
              source:
                description: A deployment in this namespace, standing for its history in its `backup.destination`.
                nullable: true
                properties:
                  kind:
                    description: The deployment's kind.
                    enum:
                    - RedisStandalone
                    - RedisSentinel
                    - RedisCluster
                    type: string
                  name:
                    description: The deployment's name.
                    maxLength: 40
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
              time:
                description: The moment to restore, such as `2026-12-25T10:15:30.250Z` or `10m ago`. When absent, the latest.
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have its zone, as 2026-12-25T10:15:30.250Z and '2026-12-25 18:15:30+08:00' do, or be like '10m ago'
                  rule: self.matches('(?i)^(now|.* ago|.*:[0-9.]+ ?(z|utc|[+-][0-9:]+))$')
                - message: is ambiguous, as M could be minutes or months; write m for minutes, or days such as 180d
                  rule: '!self.matches(''[0-9] *M([^A-Za-z]|$)'')'
            required:
            - into
            type: object
            x-kubernetes-validations:
            - message: cannot change; create another RedisRestore
              rule: self == oldSelf
            - message: give either source or archive
              rule: has(self.source) != has(self.archive)
            - message: give at most one of time, backup and before
              rule: '[has(self.time), has(self.backup), has(self.before)].filter(given, given).size() <= 1'
          status:
            nullable: true
            properties:
              archive:
                description: The archive that was written or read.
                nullable: true
                type: string
              attempts:
                description: 'For a restore into a live deployment: how many Jobs have begun. One that is counted here never runs again.'
                format: uint8
                maximum: 255.0
                minimum: 0.0
                nullable: true
                type: integer
              conditions:
                description: Complete and Failed, as on a Job.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              phase:
                default: Pending
                description: Completed and Failed are final.
                enum:
                - Pending
                - Running
                - Completed
                - Failed
                type: string
              target:
                description: What such a restore has left in the deployment, if it failed.
                enum:
                - Untouched
                - PutBack
                - Partial
                - Unknown
                - null
                nullable: true
                type: string
              time:
                description: The moment that the backup holds, or that the restore gives.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: RedisRestore
        type: object
    served: true
    storage: true
    subresources:
      status: {}
