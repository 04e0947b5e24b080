{{- if has "MachineHealthCheck" .Values.enabledKinds }}
{{- $account := printf "%s-worker" (include "refloat.name" $) }}
{{- $role := printf "%s-cluster-api.%s" $account $.Release.Namespace }}
{{- /* A Role would need Cluster API's namespace to exist. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ $role }} }
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [controller-leader-election-capi]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: {{ $role }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
