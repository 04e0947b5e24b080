# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: undos.refloat.dev
spec:
  group: refloat.dev
  scope: Namespaced
  names:
    kind: Undo
    listKind: UndoList
    plural: undos
    singular: undo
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
                  description: The cluster in which to undo, in the same namespace.
                  type: string
                targetRef:
                  description: The database in which to undo, in place of pxcCluster.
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
                gtids:
                  description: The transactions to reverse, as a set of GTIDs.
                  type: string
                timeline:
                  description: The timeline that they lie on, where a restore has given their
                    numbers again.
                  type: string
                onConflict:
                  description: What to do about rows that were changed since. Refuse, the default,
                    then changes no row at all.
                  type: string
                  enum:
                    - Refuse
                    - Leave
                    - Overwrite
                mode:
                  description: Plan only counts rows and conflicts, and Sql also writes out the
                    statements. Apply by default.
                  type: string
                  enum:
                    - Apply
                    - Plan
                    - Sql
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                state:
                  description: Starting, Running, Succeeded or Failed.
                  type: string
                message:
                  description: What the undo is doing, or how it ended. It holds no value of any
                    row.
                  type: string
                reason:
                  description: "Once it has ended: Undone, Planned, or one word for the cause."
                  type: string
                rows:
                  type: object
                  properties:
                    inserted:
                      description: Deleted rows that come back.
                      type: integer
                    deleted:
                      description: Inserted rows that go.
                      type: integer
                    updated:
                      description: Updated rows that get their old values.
                      type: integer
                    unchanged:
                      description: Rows that were as before already.
                      type: integer
                    conflicts:
                      description: Rows that were changed since, and are left as they are.
                      type: integer
                    overwritten:
                      description: Rows that were changed since, and get their old values all the
                        same.
                      type: integer
                  x-kubernetes-preserve-unknown-fields: true
                loggedAs:
                  description: The GTIDs of the undo's own transactions. Undo those to take it
                    back.
                  type: string
                reported:
                  description: Its conflicts' keys and values, or its statements, are in the
                    archive's storage.
                  type: boolean
                completed:
                  type: string
                  format: date-time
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
        - name: Mode
          type: string
          jsonPath: .spec.mode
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
