# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    singular: cluster
    shortNames:
      - cl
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
                paused:
                  type: boolean
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                controlPlaneInitialized:
                  type: boolean
                infrastructureReady:
                  type: boolean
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
        - name: Phase
          type: string
          jsonPath: .status.phase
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
                paused:
                  type: boolean
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                controlPlaneInitialized:
                  type: boolean
                infrastructureReady:
                  type: boolean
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
        - name: Phase
          type: string
          jsonPath: .status.phase
