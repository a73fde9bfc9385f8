# The operator's image. New deployments with no spec.image run it too.
image:
  repository: russet
  # When empty, the chart's appVersion.
  tag: ""
# For the operator's pod. A deployment gives its own in spec.podTemplate.
imagePullSecrets: []

# One leads, and the others wait on other nodes.
replicas: 2
# When set, the operator sees only this namespace, and the chart makes no ClusterRole.
watchNamespace: ""
# error, warn, info or debug.
logLevel: info
# text or json.
logFormat: text

# The first two need the Prometheus Operator's definitions. Give them the labels that your Prometheus selects.
monitoring:
  podMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}}
  # A ConfigMap, with the label that Grafana's sidecar looks for.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

resources:
  requests: {cpu: 100m, memory: 64Mi}
  limits: {memory: 256Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
