# The operator's image. New deployments with no spec.image run it too.
image:
  repository: russet
  # When empty, the chart's appVersion.
  tag: ""
# For the operator's pod. A deployment gives its own in spec.podTemplate.
imagePullSecrets: []

# One leads, and the others wait.
replicas: 1
# When set, the operator sees only this namespace, and the chart makes no ClusterRole.
watchNamespace: ""
# error, warn, info or debug.
logLevel: info

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
