{{- range $component := list "functions" "worker" }}
{{- $id := list $ $component }}
{{- $account := printf "%s-%s" (include "refloat.name" $) $component }}
{{- /* Releases of one name in two namespaces must not share a role. */}}
{{- $role := printf "%s.%s" $account $.Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "refloat.metadata" $id | nindent 2 }}
{{- range $namespace := include "refloat.namespaces" $ | splitList "," }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "refloat.selector" $id | nindent 4 }}
rules:
  {{- $.Files.Get (printf "rules/%s.yaml" $component) | nindent 2 }}
  {{- range $.Values.enabledKinds }}
  {{- $.Files.Get (printf "rules/%s/%s.yaml" . $component) | nindent 2 }}
  {{- if and (eq . "ResourceBinding") (eq $component "worker") }}
  {{- range $.Values.bindings.templateRules }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if and (eq . "MachineHealthCheck") (eq $component "worker") }}
  {{- range $.Values.clusterApi.remediation }}
  - { apiGroups: [{{ quote .apiGroup }}], resources: [{{ quote .templates }}], verbs: [get] }
  - { apiGroups: [{{ quote .apiGroup }}], resources: [{{ quote .requests }}], verbs: [list, create, delete] }
  {{- end }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "refloat.selector" $id | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "refloat.metadata" (list $ "election") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [refloat-watcher]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "refloat.metadata" (list $ "election") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "refloat.name" $ }}-election }
subjects:
  - { kind: ServiceAccount, name: {{ include "refloat.name" $ }}-functions, namespace: {{ quote .Release.Namespace }} }
---
{{- /* `refloat status` reads from the Lease whether verdicts are being kept up. It names no database. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "refloat.metadata" (list $ "liveness") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [refloat-watcher]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "refloat.metadata" (list $ "liveness") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "refloat.name" $ }}-liveness }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated" }
