{{- if or .Values.watch.clusterWide .Values.api.tokenReviews }}
{{- $id := list $ "functions" }}
{{- $role := printf "%s-reviews.%s" (include "refloat.name" $) .Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels:
    {{- include "refloat.selector" $id | nindent 4 }}
rules:
  {{- .Files.Get "rules/reviews.yaml" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "refloat.selector" $id | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "refloat.name" $ }}-functions, namespace: {{ quote .Release.Namespace }} }
{{- end }}
