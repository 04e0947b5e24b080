image:
  # Required: where you pushed the image built from the Dockerfile. Database pods copy the agent from it too.
  repository: ""
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

crds:
  # Creates the CRDs that are missing and updates those that this release created. Others are left alone.
  install: true

watch:
  # The namespaces to serve. Empty means the release's own.
  namespaces: []
  # Serves every namespace, through ClusterRoles.
  clusterWide: false

log:
  level: INFO
  structured: true

webhooks:
  # The hosts that policies may send alerts to, each HOST, HOST:PORT or *.DOMAIN. Empty means none.
  allowedHosts: []

# More settings for both Deployments, as container `env` entries.
env: []

functions:
  replicas: 2
  resources:
    requests: { cpu: 20m, memory: 100Mi }
    limits: { memory: 500Mi }

worker:
  replicas: 1
  resources:
    requests: { cpu: 20m, memory: 128Mi }
    limits: { memory: 500Mi }

redis:
  # Your own server, without its password. Empty means the bundled Valkey.
  url: ""
  # Each of these is {name, key} of a Secret in the release's namespace.
  # The bundled Valkey's password is generated unless it is given here.
  passwordSecret: {}
  sentinelPasswordSecret: {}
  caSecret: {}

valkey:
  image: valkey/valkey:9.0.3
  pullPolicy: IfNotPresent
  resources:
    requests: { cpu: 10m, memory: 32Mi }
    limits: { memory: 500Mi }

# For every pod of the chart.
pod:
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: { type: RuntimeDefault }
