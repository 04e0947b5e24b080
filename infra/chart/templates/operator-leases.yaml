{{- $account := printf "%s-worker" (include "refloat.name" $) }}
{{- range $operator, $lease := dict "percona" "08db1feb.percona.com" "crunchy" "cpk-leader-election-lease" }}
{{- $role := printf "%s-%s.%s" $account $operator $.Release.Namespace }}
{{- range (get $.Values $operator).namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ $role }}, namespace: {{ quote . }} }
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $lease }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: {{ $role }}, namespace: {{ quote . }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
{{- end }}
