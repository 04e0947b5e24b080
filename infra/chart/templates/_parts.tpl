{{/* Short enough to leave room for a component's name. */}}
{{- define "refloat.name" -}}
{{- ternary .Release.Name (printf "%s-refloat" .Release.Name) (contains "refloat" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "refloat.image" -}}
{{- $repository := required "Set image.repository to where you pushed the image built from the Dockerfile." .Values.image.repository -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{/* These two take (list $ COMPONENT). */}}
{{- define "refloat.selector" -}}
app.kubernetes.io/name: refloat
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "refloat.metadata" -}}
name: {{ include "refloat.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "refloat.selector" . | nindent 2 }}
{{- end -}}

{{/* The served namespaces with commas between them; empty for all. */}}
{{- define "refloat.namespaces" -}}
{{- if not .Values.watch.clusterWide -}}
{{ .Values.watch.namespaces | default (list .Release.Namespace) | join "," }}
{{- else if .Values.watch.namespaces -}}
{{ fail "watch.clusterWide and watch.namespaces are both set. Keep one of them." }}
{{- end -}}
{{- end -}}

{{- define "refloat.podSettings" -}}
enableServiceLinks: false
{{- $security := deepCopy (.Values.pod.securityContext | default dict) }}
{{- /* OpenShift refuses a pod that asks for an id outside its namespace's range. Elsewhere Valkey's image would run as root without one. */}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- range $id := list "runAsUser" "runAsGroup" }}
{{- if eq (get $security $id | int) 65532 }}
{{- $_ := unset $security $id }}
{{- end }}
{{- end }}
{{- end }}
{{- $settings := omit .Values.pod "annotations" "securityContext" | merge (dict "imagePullSecrets" .Values.image.pullSecrets "securityContext" $security) }}
{{- range $field, $value := $settings }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "refloat.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{- define "refloat.redisUrl" -}}
{{- with .Values.redis -}}
{{- if regexMatch "://[^/]*:.*@" .url -}}
{{ fail "redis.url holds a password, which anyone who can read the Deployment would see. Move it to redis.passwordSecret." }}
{{- else if and .caSecret (not (hasPrefix "rediss" .url)) -}}
{{ fail "redis.caSecret is set, but redis.url does not use TLS. Start the URL with rediss, or unset the Secret." }}
{{- end -}}
{{ .url | default (printf "redis://%s-valkey:6379" (include "refloat.name" $)) }}
{{- end -}}
{{- end -}}

{{/* A secretKeyRef; empty for a user's Redis that has no password. */}}
{{- define "refloat.redisPassword" -}}
{{- if .Values.redis.passwordSecret -}}
{{ toJson .Values.redis.passwordSecret }}
{{- else if not .Values.redis.url -}}
{{ dict "name" (printf "%s-valkey" (include "refloat.name" .)) "key" "password" | toJson }}
{{- end -}}
{{- end -}}

{{/* A secretKeyRef; empty if none is given and no ServiceMonitor needs one. */}}
{{- define "refloat.metricsToken" -}}
{{- if .Values.monitoring.tokenSecret -}}
{{ toJson .Values.monitoring.tokenSecret }}
{{- else if .Values.monitoring.serviceMonitor -}}
{{ dict "name" (printf "%s-metrics" (include "refloat.name" .)) "key" "token" | toJson }}
{{- end -}}
{{- end -}}
