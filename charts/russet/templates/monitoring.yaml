{{- $name := include "russet.name" . }}
{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (dict) .labels (include "russet.labels" $ | fromYaml) | toJson }}
spec:
  namespaceSelector:
    {{- if $.Values.watchNamespace }}
    matchNames: {{ list $.Release.Namespace $.Values.watchNamespace | uniq | toJson }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: russet}
  podMetricsEndpoints:
    # The operator's figures carry the namespace of the deployment that they describe.
    - {port: metrics, interval: {{ .interval }}, honorLabels: true}
    {{- range $port := list "health" "agent" "mirror-1" "mirror-2" "mirror-3" }}
    - port: {{ $port }}
      interval: {{ $.Values.monitoring.podMonitor.interval }}
      relabelings:
        {{- range list "kind" "name" "shard" }}
        - {sourceLabels: [__meta_kubernetes_pod_label_russet_dev_{{ . }}], targetLabel: {{ . }}}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (dict) .labels (include "russet.labels" $ | fromYaml) | toJson }}
spec: {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (dict) .labels (include "russet.labels" $ | fromYaml) | toJson }}
data:
  russet.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
