{{- $account := printf "%s-worker" (include "refloat.name" $) }}
{{- $role := printf "%s-percona.%s" $account $.Release.Namespace }}
{{- range $.Values.percona.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ $role }}, namespace: {{ quote . }} }
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [08db1feb.percona.com]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: {{ $role }}, namespace: {{ quote . }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
