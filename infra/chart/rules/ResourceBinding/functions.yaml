- apiGroups: [work.karmada.io]
  resources: [resourcebindings]
  verbs: [get, list, watch]
