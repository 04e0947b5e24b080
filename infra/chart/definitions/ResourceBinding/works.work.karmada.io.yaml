# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: works.work.karmada.io
spec:
  group: work.karmada.io
  scope: Namespaced
  names:
    kind: Work
    listKind: WorkList
    plural: works
    singular: work
    shortNames:
      - wk
    categories:
      - karmada-io
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                workload:
                  type: object
                  properties:
                    manifests:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                suspendDispatching:
                  type: boolean
                preserveResourcesOnDeletion:
                  type: boolean
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    x-kubernetes-preserve-unknown-fields: true
                manifestStatuses:
                  type: array
                  items:
                    type: object
                    properties:
                      health:
                        type: string
                        enum:
                          - Healthy
                          - Unhealthy
                          - Unknown
                      status:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      identifier:
                        type: object
                        properties:
                          group:
                            type: string
                          namespace:
                            type: string
                          ordinal:
                            type: integer
                          version:
                            type: string
                          kind:
                            type: string
                          resource:
                            type: string
                          name:
                            type: string
                        required:
                          - ordinal
                          - version
                          - kind
                          - resource
                          - name
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                      - identifier
                    x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Workload-Kind
          type: string
          jsonPath: .spec.workload.manifests[*].kind
        - name: Applied
          type: string
          jsonPath: .status.conditions[?(@.type=="Applied")].status
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
