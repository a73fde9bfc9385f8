apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: redisbackups.russet.dev
spec:
  group: russet.dev
  names:
    categories:
    - russet
    kind: RedisBackup
    plural: redisbackups
    singular: redisbackup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.source.name
      name: Source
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
        description: One snapshot of a deployment. Deleting this resource leaves the snapshot.
        properties:
          spec:
            properties:
              destination:
                description: '`s3://bucket/prefix`. When absent, the source''s `backup.destination`.'
                maxLength: 1024
                nullable: true
                pattern: ^s3://[^/\s]+(/.*)?$
                type: string
                x-kubernetes-validations:
                - message: must have a bucket's name after s3://; a host, a port and keys belong in s3
                  rule: '!self.matches(''^s3://([^/]*[@?#][^/]*|[^/]*:[0-9]*)(/|$)'')'
                - message: must not have . or .. as a part of its prefix, or end in a space
                  rule: '!self.matches(''/[.][.]?(/|$)|[[:space:]]$'')'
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
                description: The identity with which its Job reaches the store. When absent, that of the source's pods.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              source:
                description: A deployment in this namespace.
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
            required:
            - source
            type: object
            x-kubernetes-validations:
            - message: cannot change; create another RedisBackup
              rule: self == oldSelf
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
        title: RedisBackup
        type: object
    served: true
    storage: true
    subresources:
      status: {}
