# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: postgresclusters.postgres-operator.crunchydata.com
spec:
  group: postgres-operator.crunchydata.com
  scope: Namespaced
  names:
    kind: PostgresCluster
    listKind: PostgresClusterList
    plural: postgresclusters
    singular: postgrescluster
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                shutdown:
                  description: Stop every instance and keep its data.
                  type: boolean
                paused:
                  type: boolean
                image:
                  type: string
                imagePullPolicy:
                  type: string
                imagePullSecrets:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                port:
                  type: integer
                instances:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      replicas:
                        type: integer
                      dataVolumeClaimSpec:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      walVolumeClaimSpec:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                patroni:
                  type: object
                  properties:
                    dynamicConfiguration:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                standby:
                  type: object
                  properties:
                    enabled:
                      type: boolean
                  x-kubernetes-preserve-unknown-fields: true
                users:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                customTLSSecret:
                  type: object
                  properties:
                    name:
                      type: string
                    items:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                postgresVersion:
                  description: The major version that the cluster runs.
                  type: integer
              required:
                - postgresVersion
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
                observedGeneration:
                  type: integer
                postgresVersion:
                  description: The major version of the data after an upgrade.
                  type: integer
                startupInstance:
                  type: string
                startupInstanceSet:
                  type: string
                instances:
                  type: array
                  items:
                    type: object
                    properties:
                      replicas:
                        type: integer
                      readyReplicas:
                        type: integer
                      updatedReplicas:
                        type: integer
                      name:
                        type: string
                    required:
                      - name
                    x-kubernetes-preserve-unknown-fields: true
                patroni:
                  type: object
                  properties:
                    systemIdentifier:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                pgbackrest:
                  type: object
                  properties:
                    repos:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
    - name: v1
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
