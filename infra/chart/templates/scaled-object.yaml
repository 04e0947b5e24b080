{{- $keda := .Values.keda }}
{{- if $keda.enabled }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "refloat.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "refloat.name" $ }}-worker
  minReplicaCount: 0
  maxReplicaCount: {{ $keda.maxReplicas }}
  pollingInterval: {{ $keda.pollingSeconds }}
  cooldownPeriod: {{ $keda.cooldownSeconds }}
  # While the count cannot be read, one worker stays up.
  fallback: { failureThreshold: 3, replicas: 1 }
  triggers:
    - type: metrics-api
      metadata:
        url: http://{{ include "refloat.name" $ }}-functions.{{ .Release.Namespace }}.svc:8080/metrics/scale
        valueLocation: jobs
        targetValue: {{ $keda.jobsPerWorker | int | quote }}
{{- end }}
