{{- define "russet-deployment.name" -}}
{{ .Values.name | default (printf "%s-redis" .Release.Name) }}
{{- end }}
