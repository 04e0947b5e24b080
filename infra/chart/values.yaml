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

percona:
  # Where Percona's operator runs, if it serves other namespaces than its own. Refloat gives way while it does.
  namespaces: []

crunchy:
  # The same for Crunchy's operator, which keeps its PGUpgrades.
  namespaces: []

# Kinds that are off by default: MachineHealthCheck and ResourceBinding. Naming one brings its CRDs, its watches and its rights.
enabledKinds: []

bindings:
  # Where no Karmada runs: the kinds that Refloat applies to members itself, each KIND or KIND.GROUP.
  applyKinds: []
  # Refloat gives way while this Lease is fresh. Set it to none if Karmada runs without its binding controller.
  karmadaLease: karmada-system/karmada-controller-manager
  # More RBAC rules for the worker, to read other kinds of templates and write their status.
  templateRules: []

clusterApi:
  # The version in which checks, Machines and Clusters are read. v1alpha3 is for CRDs that serve no later one.
  version: v1alpha4
  # Where Cluster API's own controller runs, if it does. Refloat gives way while it does.
  namespace: capi-system
  # What checks may name in remediationTemplate, each {apiGroup, templates, requests} with the resources' plural names.
  remediation: []

log:
  level: INFO
  structured: true

webhooks:
  # The hosts that policies may send alerts to, each HOST, HOST:PORT or *.DOMAIN. Empty means none.
  allowedHosts: []

# The hosts that a storage's endpointUrl and a cluster's versionServiceEndpoint may name, each HOST, HOST:PORT or *.DOMAIN.
# Empty means any that is not link-local.
endpointHosts: []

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

api:
  # {name, key} of a Secret with an administrator's token. Without one, only Kubernetes tokens are accepted.
  tokenSecret: {}
  # Lets functions create TokenReviews and SubjectAccessReviews, through a ClusterRole. watch.clusterWide implies it.
  # Without that right, the API server is asked with the caller's own token, which takes Kubernetes 1.28.
  tokenReviews: false

events:
  # watch, or cloudevents from a Knative ApiServerSource.
  mode: watch
  # {name, key} of a Secret with a token that may only send events, for a source without sender identity.
  tokenSecret: {}

# Scales the worker from zero, in place of worker.replicas. It needs KEDA.
keda:
  enabled: false
  maxReplicas: 3
  jobsPerWorker: 50
  pollingSeconds: 2
  cooldownSeconds: 30
  # How long a database that needs nothing may go without a look.
  idleSeconds: 300

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alertRules: false
  # A ConfigMap for Grafana's dashboard sidecar.
  grafanaDashboard: false
  # For all three, such as the label that your Prometheus selects by.
  labels: {}
  # {name, key} of a Secret with a token that may only read the metrics. For the ServiceMonitor, one is generated unless it is given here.
  tokenSecret: {}

networkPolicy:
  # Only functions and the worker may connect to the bundled Valkey, and nothing to the worker.
  enabled: true
  # Who may connect to functions, as a NetworkPolicy's peers. Empty leaves that to the namespace's own policies.
  functionsFrom: []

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
    # On OpenShift, which assigns the ids, these two are left out unless you change them.
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: { type: RuntimeDefault }
