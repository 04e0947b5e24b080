{{- if .Values.networkPolicy.enabled }}
{{- /* The kubelet's probes and port-forwards come from the pod's own node, which no policy shuts out. */}}
{{- $ingress := dict "worker" list }}
{{- if not .Values.redis.url }}
{{- $clients := list }}
{{- range list "functions" "worker" }}
{{- $clients = append $clients (dict "podSelector" (dict "matchLabels" (include "refloat.selector" (list $ .) | fromYaml))) }}
{{- end }}
{{- $_ := set $ingress "valkey" (list (dict "from" $clients "ports" (list (dict "port" 6379)))) }}
{{- end }}
{{- /* Policies add up, so one that let everyone reach functions would undo a stricter one of the namespace's. */}}
{{- with .Values.networkPolicy.functionsFrom }}
{{- $_ := set $ingress "functions" (list (dict "from" . "ports" (list (dict "port" 8080)))) }}
{{- end }}
{{- range $component, $rules := $ingress }}
{{- $id := list $ $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "refloat.metadata" $id | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "refloat.selector" $id | nindent 6 }}
  policyTypes: [Ingress]
  {{- with $rules }}
  ingress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- else if .Values.networkPolicy.functionsFrom }}
{{- fail "networkPolicy.functionsFrom is set, but networkPolicy.enabled is false. Enable it, or empty the list." }}
{{- end }}
