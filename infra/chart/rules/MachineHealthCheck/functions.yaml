- apiGroups: [cluster.x-k8s.io]
  resources: [machinehealthchecks, machines, clusters]
  verbs: [get, list, watch]
