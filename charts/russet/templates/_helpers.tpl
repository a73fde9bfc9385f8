{{- define "russet.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{- define "russet.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Deployments' NetworkPolicies let the operator in by its name and component. */}}
{{- define "russet.selector" -}}
app.kubernetes.io/name: russet
app.kubernetes.io/component: operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "russet.labels" -}}
{{ include "russet.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
