{{- if has "ResourceBinding" .Values.enabledKinds }}
{{- $bindings := .Values.bindings }}
{{- $lease := $bindings.karmadaLease | default "karmada-system/karmada-controller-manager" }}
{{- /* Works are in one namespace for each member, and members come and go. */}}
{{- range $component := list "functions" "worker" }}
{{- $account := printf "%s-%s" (include "refloat.name" $) $component }}
{{- $role := printf "%s-works.%s" $account $.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ $role }} }
rules:
  {{- if eq $component "functions" }}
  - { apiGroups: [work.karmada.io], resources: [works], verbs: [get, list, watch] }
  {{- else }}
  - { apiGroups: [work.karmada.io], resources: [works], verbs: [get, list, create, patch, delete] }
  {{- if ne $lease "none" }}
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ base $lease | quote }}], verbs: [get] }
  {{- end }}
  {{- if $bindings.applyKinds }}
  - { apiGroups: [work.karmada.io], resources: [works/status], verbs: [update] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [refloat-member], verbs: [get] }
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: {{ $role }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
{{- end }}
