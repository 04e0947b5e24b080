# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcebindings.work.karmada.io
spec:
  group: work.karmada.io
  scope: Namespaced
  names:
    kind: ResourceBinding
    listKind: ResourceBindingList
    plural: resourcebindings
    singular: resourcebinding
    shortNames:
      - rb
    categories:
      - karmada-io
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                clusters:
                  description: The members that get the template.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      replicas:
                        type: integer
                    required:
                      - name
                    x-kubernetes-preserve-unknown-fields: true
                requiredBy:
                  description: Other bindings, whose members get the template too.
                  type: array
                  items:
                    type: object
                    properties:
                      namespace:
                        type: string
                      clusters:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                            replicas:
                              type: integer
                          required:
                            - name
                          x-kubernetes-preserve-unknown-fields: true
                      name:
                        type: string
                    required:
                      - name
                    x-kubernetes-preserve-unknown-fields: true
                conflictResolution:
                  description: Overwrite takes over an object that a member already has.
                  type: string
                preserveResourcesOnDeletion:
                  description: Leave the objects in the members when their Works go.
                  type: boolean
                suspension:
                  type: object
                  properties:
                    dispatching:
                      type: boolean
                    dispatchingOnClusters:
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items:
                            type: string
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                gracefulEvictionTasks:
                  type: array
                  items:
                    type: object
                    properties:
                      purgeMode:
                        type: string
                      fromCluster:
                        type: string
                    required:
                      - fromCluster
                    x-kubernetes-preserve-unknown-fields: true
                replicas:
                  type: integer
                replicaRequirements:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                propagateDeps:
                  type: boolean
                resource:
                  description: The template, in the same namespace.
                  type: object
                  properties:
                    namespace:
                      type: string
                    uid:
                      type: string
                    resourceVersion:
                      type: string
                    replicas:
                      type: integer
                    resourcePerReplicas:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  required:
                    - apiVersion
                    - kind
                    - name
                  x-kubernetes-preserve-unknown-fields: true
              required:
                - resource
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                aggregatedStatus:
                  type: array
                  items:
                    type: object
                    properties:
                      applied:
                        type: boolean
                      appliedMessage:
                        description: Why it is not applied.
                        type: string
                      health:
                        type: string
                        enum:
                          - Healthy
                          - Unhealthy
                          - Unknown
                      status:
                        description: The status of the object in that member.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      clusterName:
                        type: string
                    required:
                      - clusterName
                    x-kubernetes-preserve-unknown-fields: true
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
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Scheduled
          type: string
          jsonPath: .status.conditions[?(@.type=="Scheduled")].status
        - name: FullyApplied
          type: string
          jsonPath: .status.conditions[?(@.type=="FullyApplied")].status
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
