{{- $scaled := $.Values.keda.enabled }}
{{- range $component := list "functions" "worker" }}
{{- $id := list $ $component }}
{{- $values := get $.Values $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "refloat.metadata" $id | nindent 2 }}
spec:
  {{- if not (and $scaled (eq $component "worker")) }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "refloat.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "refloat.selector" $id | nindent 8 }}
      {{- with $.Values.pod.annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "refloat.name" $ }}-{{ $component }}
      terminationGracePeriodSeconds: 60
      {{- include "refloat.podSettings" $ | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "refloat.selector" $id | nindent 14 }}
      containers:
        - name: {{ $component }}
          image: {{ include "refloat.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [{{ $component }}]
          env:
            - { name: WATCH_NAMESPACE, value: {{ include "refloat.namespaces" $ | quote }} }
            - { name: LOG_LEVEL, value: {{ quote $.Values.log.level }} }
            - { name: LOG_STRUCTURED, value: {{ quote $.Values.log.structured }} }
            - { name: REFLOAT_PLATFORM, value: kubernetes }
            - { name: REFLOAT_LISTEN, value: "0.0.0.0:8080" }
            {{- with $.Values.enabledKinds }}
            - { name: REFLOAT_ENABLED_KINDS, value: {{ join "," . | quote }} }
            {{- if has "ResourceBinding" . }}
            - { name: REFLOAT_APPLY_KINDS, value: {{ $.Values.bindings.applyKinds | join "," | quote }} }
            - { name: REFLOAT_KARMADA_LEASE, value: {{ $.Values.bindings.karmadaLease | quote }} }
            {{- end }}
            {{- if has "MachineHealthCheck" . }}
            - { name: REFLOAT_CLUSTER_API_VERSION, value: {{ $.Values.clusterApi.version | quote }} }
            - { name: REFLOAT_CLUSTER_API_NAMESPACE, value: {{ $.Values.clusterApi.namespace | quote }} }
            {{- end }}
            {{- end }}
            - { name: REFLOAT_LEADER_NAMESPACE, value: {{ quote $.Release.Namespace }} }
            {{- with $.Values.endpointHosts }}
            - { name: REFLOAT_ENDPOINT_HOSTS, value: {{ join "," . | quote }} }
            {{- end }}
            {{- if eq $component "functions" }}
            {{- if eq $.Values.events.mode "cloudevents" }}
            - { name: REFLOAT_EVENTS, value: cloudevents }
            {{- end }}
            {{- with $.Values.api.tokenSecret }}
            - { name: REFLOAT_TOKEN, valueFrom: { secretKeyRef: {{ toJson . }} } }
            {{- end }}
            {{- with $.Values.events.tokenSecret }}
            - { name: REFLOAT_EVENTS_TOKEN, valueFrom: { secretKeyRef: {{ toJson . }} } }
            {{- end }}
            {{- with include "refloat.metricsToken" $ }}
            - { name: REFLOAT_METRICS_TOKEN, valueFrom: { secretKeyRef: {{ . }} } }
            {{- end }}
            {{- else }}
            {{- if $scaled }}
            - { name: REFLOAT_IDLE_SECONDS, value: {{ $.Values.keda.idleSeconds | int | quote }} }
            {{- end }}
            {{- with $.Values.webhooks.allowedHosts }}
            - { name: REFLOAT_WEBHOOK_HOSTS, value: {{ join "," . | quote }} }
            {{- end }}
            {{- with $.Values.percona.namespaces }}
            - { name: REFLOAT_PERCONA_NAMESPACES, value: {{ join "," . | quote }} }
            {{- end }}
            {{- with $.Values.crunchy.namespaces }}
            - { name: REFLOAT_CRUNCHY_NAMESPACES, value: {{ join "," . | quote }} }
            {{- end }}
            - { name: REFLOAT_IMAGE, value: {{ include "refloat.image" $ | quote }} }
            - { name: REFLOAT_IMAGE_PULL_POLICY, value: {{ $.Values.image.pullPolicy }} }
            {{- end }}
            - { name: REFLOAT_REDIS_URL, value: {{ include "refloat.redisUrl" $ | quote }} }
            {{- with include "refloat.redisPassword" $ }}
            - { name: REFLOAT_REDIS_PASSWORD, valueFrom: { secretKeyRef: {{ . }} } }
            {{- end }}
            {{- with $.Values.redis.sentinelPasswordSecret }}
            - { name: REFLOAT_REDIS_SENTINEL_PASSWORD, valueFrom: { secretKeyRef: {{ toJson . }} } }
            {{- end }}
            {{- if $.Values.redis.caSecret }}
            - { name: REFLOAT_REDIS_CA_FILE, value: /etc/refloat/redis/ca.crt }
            {{- end }}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            {{- /* The dashboard must stay reachable to say that Redis or the API server is away. */}}
            httpGet: { path: {{ ternary "/healthz" "/readyz" (eq $component "functions") }}, port: http }
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ toJson $values.resources }}
          {{- include "refloat.containerSecurity" $ | nindent 10 }}
      {{- with $.Values.redis.caSecret }}
          volumeMounts:
            - { name: redis-ca, mountPath: /etc/refloat/redis, readOnly: true }
      volumes:
        - name: redis-ca
          secret:
            secretName: {{ quote .name }}
            items: [{ key: {{ quote .key }}, path: ca.crt }]
      {{- end }}
{{- end }}
