{{- if .Values.enabled }}
apiVersion: russet.dev/v1
kind: {{ .Values.kind }}
metadata:
  name: {{ include "russet-deployment.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.labels }}
  annotations: {{ toJson .Values.annotations }}
spec: {{ toJson .Values.spec }}
{{- end }}
