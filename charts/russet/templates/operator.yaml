apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "russet.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "russet.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "russet.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "russet.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "russet.name" . }}
      enableServiceLinks: false
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      # On a cluster of one node they share it.
      topologySpreadConstraints:
        {{- range $key, $rule := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $rule }}
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "russet.selector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "russet.image" . | quote }}
          args:
            - operator
            - {{ printf "--image=%s" (include "russet.image" .) | quote }}
            - --metrics-port=9381
            {{- with .Values.watchNamespace }}
            - {{ printf "--watch-namespace=%s" . | quote }}
            {{- end }}
          env:
            - name: RUSSET_IDENTITY
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: RUSSET_LOG
              value: warn,russet={{ .Values.logLevel }}
            - name: RUSSET_LOG_FORMAT
              value: {{ .Values.logFormat }}
          ports:
            - {name: metrics, containerPort: 9381}
          startupProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
