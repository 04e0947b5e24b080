# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: drills.refloat.dev
spec:
  group: refloat.dev
  scope: Namespaced
  names:
    kind: Drill
    listKind: DrillList
    plural: drills
    singular: drill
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
                pxcCluster:
                  description: The cluster whose backup is tried, in the same namespace.
                  type: string
                targetRef:
                  description: The database whose backup is tried, in place of pxcCluster.
                  type: object
                  properties:
                    kind:
                      type: string
                    name:
                      type: string
                  required:
                    - kind
                    - name
                  x-kubernetes-preserve-unknown-fields: true
                backupName:
                  description: The backup to try. The cluster's newest when left out.
                  type: string
                mode:
                  description: Verify only reads each part against its checksum. Restore by
                    default.
                  type: string
                  enum:
                    - Restore
                    - Verify
                checks:
                  description: Refused. Checks belong in the cluster's BackupPolicy.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      sql:
                        description: A query whose first value must be true, such as SELECT COUNT(*) > 0
                          FROM shop.orders.
                        type: string
                      database:
                        description: "PostgreSQL: the database that it runs in. It may be left out where
                          there is only one."
                        type: string
                      timeoutSeconds:
                        description: 300 by default.
                        type: integer
                    required:
                      - name
                      - sql
                    x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                state:
                  description: Starting, Running, Succeeded or Failed.
                  type: string
                message:
                  description: What the drill is doing, or what it found.
                  type: string
                reason:
                  description: "Once it has ended: Passed, or one word for the cause."
                  type: string
                inconclusive:
                  description: It failed for a cause that says nothing of the backup, which is
                    therefore not marked.
                  type: boolean
                backupName:
                  type: string
                completed:
                  type: string
                  format: date-time
                recoverySeconds:
                  description: From the first download until the restored server answered.
                  type: number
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
        - name: Cluster
          type: string
          jsonPath: .spec.pxcCluster
        - name: Target
          type: string
          jsonPath: .spec.targetRef.name
        - name: Backup
          type: string
          jsonPath: .status.backupName
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Reason
          type: string
          jsonPath: .status.reason
        - name: Completed
          type: date
          jsonPath: .status.completed
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      selectableFields:
        - jsonPath: .spec.pxcCluster
        - jsonPath: .spec.targetRef.name
