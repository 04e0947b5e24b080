# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinehealthchecks.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: MachineHealthCheck
    listKind: MachineHealthCheckList
    plural: machinehealthchecks
    singular: machinehealthcheck
    shortNames:
      - mhc
      - mhcs
    categories:
      - cluster-api
  versions:
    - name: v1alpha4
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                clusterName:
                  description: The Cluster whose Machines are checked, in the same namespace. It
                    cannot be changed.
                  type: string
                selector:
                  description: Which of that Cluster's Machines are checked. It must not be empty.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                          values:
                            type: array
                            items:
                              type: string
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                unhealthyConditions:
                  description: A Node is unhealthy once it has had one of these for its timeout,
                    such as 5m.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      timeout:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                nodeStartupTimeout:
                  description: How long a Machine may be without a Node. 10m by default; 0 turns
                    it off.
                  type: string
                maxUnhealthy:
                  description: Nothing is remediated while more than these are not healthy. 100%
                    by default.
                  x-kubernetes-int-or-string: true
                unhealthyRange:
                  description: "In place of maxUnhealthy: remediate only while the count is in a
                    range like [1-3]."
                  type: string
                remediationTemplate:
                  description: Create a request from this template, in place of marking for the
                    owner.
                  type: object
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                expectedMachines:
                  description: How many Machines are checked.
                  type: integer
                currentHealthy:
                  type: integer
                remediationsAllowed:
                  description: How many more may turn unhealthy before remediation stops.
                  type: integer
                targets:
                  description: The Machines that are checked.
                  type: array
                  items:
                    type: string
                observedGeneration:
                  type: integer
                conditions:
                  description: RemediationAllowed, WorkloadClusterReachable, RemediationHeld and
                    any faults.
                  type: array
                  items:
                    type: object
                    properties:
                      severity:
                        description: Error, Warning or Info, when the status is False.
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      type:
                        type: string
                      status:
                        type: string
                    required:
                      - type
                      - status
                    x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: MaxUnhealthy
          type: string
          jsonPath: .spec.maxUnhealthy
        - name: ExpectedMachines
          type: integer
          jsonPath: .status.expectedMachines
        - name: CurrentHealthy
          type: integer
          jsonPath: .status.currentHealthy
    - name: v1alpha3
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                clusterName:
                  description: The Cluster whose Machines are checked, in the same namespace. It
                    cannot be changed.
                  type: string
                selector:
                  description: Which of that Cluster's Machines are checked. It must not be empty.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                          values:
                            type: array
                            items:
                              type: string
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                unhealthyConditions:
                  description: A Node is unhealthy once it has had one of these for its timeout,
                    such as 5m.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      timeout:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                nodeStartupTimeout:
                  description: How long a Machine may be without a Node. 10m by default; 0 turns
                    it off.
                  type: string
                maxUnhealthy:
                  description: Nothing is remediated while more than these are not healthy. 100%
                    by default.
                  x-kubernetes-int-or-string: true
                unhealthyRange:
                  description: "In place of maxUnhealthy: remediate only while the count is in a
                    range like [1-3]."
                  type: string
                remediationTemplate:
                  description: Create a request from this template, in place of marking for the
                    owner.
                  type: object
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                expectedMachines:
                  description: How many Machines are checked.
                  type: integer
                currentHealthy:
                  type: integer
                remediationsAllowed:
                  description: How many more may turn unhealthy before remediation stops.
                  type: integer
                targets:
                  description: The Machines that are checked.
                  type: array
                  items:
                    type: string
                observedGeneration:
                  type: integer
                conditions:
                  description: RemediationAllowed, WorkloadClusterReachable, RemediationHeld and
                    any faults.
                  type: array
                  items:
                    type: object
                    properties:
                      severity:
                        description: Error, Warning or Info, when the status is False.
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      type:
                        type: string
                      status:
                        type: string
                    required:
                      - type
                      - status
                    x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: MaxUnhealthy
          type: string
          jsonPath: .spec.maxUnhealthy
        - name: ExpectedMachines
          type: integer
          jsonPath: .status.expectedMachines
        - name: CurrentHealthy
          type: integer
          jsonPath: .status.currentHealthy
