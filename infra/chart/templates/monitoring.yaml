{{- $monitoring := .Values.monitoring }}
{{- $id := list $ "functions" }}
{{- $metadata := include "refloat.metadata" $id | fromYaml | merge (dict "labels" (deepCopy $monitoring.labels)) }}
{{- if $monitoring.serviceMonitor }}
{{- if not $monitoring.tokenSecret }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (printf "%s-metrics" (include "refloat.name" .)) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "refloat.metadata" (list $ "metrics") | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $existing | quote }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels:
      {{- include "refloat.selector" $id | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      authorization: { type: Bearer, credentials: {{ include "refloat.metricsToken" $ }} }
{{- end }}
{{- if $monitoring.alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge (deepCopy $metadata) (dict "labels" (dict "grafana_dashboard" "1")) | toJson }}
data:
  refloat.json: {{ .Files.Get "monitoring/grafana-dashboard.json" | quote }}
{{- end }}
