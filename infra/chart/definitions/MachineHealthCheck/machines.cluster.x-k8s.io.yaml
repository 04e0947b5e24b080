# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: Machine
    listKind: MachineList
    plural: machines
    singular: machine
    shortNames:
      - ma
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
                  type: string
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                nodeRef:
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
                failureReason:
                  type: string
                failureMessage:
                  type: string
                conditions:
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
        - name: ProviderID
          type: string
          jsonPath: .spec.providerID
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Version
          type: string
          jsonPath: .spec.version
        - name: NodeName
          type: string
          jsonPath: .status.nodeRef.name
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
                  type: string
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                nodeRef:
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
                failureReason:
                  type: string
                failureMessage:
                  type: string
                conditions:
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
        - name: ProviderID
          type: string
          jsonPath: .spec.providerID
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Version
          type: string
          jsonPath: .spec.version
        - name: NodeName
          type: string
          jsonPath: .status.nodeRef.name
