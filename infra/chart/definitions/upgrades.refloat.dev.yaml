# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: upgrades.refloat.dev
spec:
  group: refloat.dev
  scope: Namespaced
  names:
    kind: Upgrade
    listKind: UpgradeList
    plural: upgrades
    singular: upgrade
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
                image:
                  description: An image that holds both versions' programs.
                  type: string
                toPostgresImage:
                  description: The image that the cluster runs after the upgrade.
                  type: string
                imagePullPolicy:
                  type: string
                  enum:
                    - Always
                    - Never
                    - IfNotPresent
                imagePullSecrets:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                jobs:
                  description: How many processes pg_upgrade may use.
                  type: integer
                  minimum: 0
                transferMethod:
                  type: string
                  enum:
                    - Link
                    - Copy
                    - Clone
                    - CopyFileRange
                metadata:
                  type: object
                  properties:
                    labels:
                      type: object
                      additionalProperties:
                        type: string
                    annotations:
                      type: object
                      additionalProperties:
                        type: string
                  x-kubernetes-preserve-unknown-fields: true
                resources:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                affinity:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                tolerations:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                priorityClassName:
                  type: string
                postgresClusterName:
                  description: The cluster to upgrade, in the same namespace.
                  type: string
                  minLength: 1
                fromPostgresVersion:
                  type: integer
                toPostgresVersion:
                  type: integer
                online:
                  description: Upgrade a copy while the database serves, and swap it in. {} takes
                    the defaults.
                  type: object
                  nullable: true
                  properties:
                    hold:
                      description: Wait before the swap, while the copy follows. Set it to false to
                        approve the swap.
                      type: boolean
                    maxWal:
                      description: The most WAL to hold back, such as 20Gi. By default, half of its
                        volume's free space.
                      x-kubernetes-int-or-string: true
                    catchUpTimeout:
                      description: How long to wait for the copy to catch up, or for a transaction to
                        end. 1h by default.
                      type: string
                    pgbouncer:
                      description: A PgBouncer to pause for the swap.
                      type: object
                      properties:
                        address:
                          description: HOST:PORT of its admin console. The port is 6432 by default.
                          type: string
                        secretName:
                          description: A Secret with the keys user and password of one of its admin_users.
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                undo:
                  description: Go back to an upgrade's snapshot, which has the version
                    toPostgresVersion.
                  type: object
                  properties:
                    upgradeName:
                      description: The finished upgrade whose snapshot takes the place of the data.
                      type: string
                      minLength: 1
                    discardLaterWrites:
                      description: "Must be true: what was written since that upgrade is discarded."
                      type: boolean
                  required:
                    - upgradeName
                  x-kubernetes-preserve-unknown-fields: true
              required:
                - postgresClusterName
                - fromPostgresVersion
                - toPostgresVersion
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
                online:
                  type: object
                  properties:
                    held:
                      description: The copy follows, and waits for approval.
                      type: boolean
                    lagBytes:
                      description: How much of the live server's WAL the copy has yet to apply.
                      type: integer
                    comparison:
                      description: The tables that had the same rows on both servers.
                      type: object
                      properties:
                        tables:
                          type: integer
                        rows:
                          type: integer
                        at:
                          type: string
                          format: date-time
                      required:
                        - tables
                        - rows
                        - at
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
      selectableFields:
        - jsonPath: .spec.postgresClusterName
