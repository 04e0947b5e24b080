{{- if .Values.crds.install }}
{{- range $folder := prepend .Values.enabledKinds "." }}
{{- range $path, $_ := $.Files.Glob (printf "definitions/%s/*.yaml" $folder | clean) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $existing := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $existing }}
{{- if or (not $existing) (and (eq $release $.Release.Name) (eq $namespace $.Release.Namespace)) }}
{{- /* Deleting a CRD would delete every object of its kind. */}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- if semverCompare "<1.31.0-0" $.Capabilities.KubeVersion.Version }}
{{- range $crd.spec.versions }}{{ $_ := unset . "selectableFields" }}{{ end }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
