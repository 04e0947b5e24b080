# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: previews.refloat.dev
spec:
  group: refloat.dev
  scope: Namespaced
  names:
    kind: Preview
    listKind: PreviewList
    plural: previews
    singular: preview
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
                targetRef:
                  description: The database to look at, in the same namespace.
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
                  description: The backup of that database to start from.
                  type: string
                pitr:
                  type: object
                  properties:
                    type:
                      description: As in a Restore.
                      type: string
                    date:
                      description: YYYY-MM-DD HH:MM:SS in UTC. The copy stops before this second.
                      type: string
                    gtid:
                      description: "The transaction to stop before. PostgreSQL: a transaction's id, or
                        an LSN."
                      type: string
                    name:
                      description: "For type point: the restore point's name."
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                upgradeName:
                  description: "In place of a backup: the online Upgrade whose held copy to look
                    at."
                  type: string
                clientCertificate:
                  description: A self-signed certificate, as PEM. Only the holder of its key can
                    connect.
                  type: string
                idleSeconds:
                  description: "The copy goes after so long without use: 10 to 28800. 900 by
                    default."
                  type: integer
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                state:
                  description: Starting, Restoring, Ready, Closing, Succeeded or Failed.
                  type: string
                message:
                  description: What the preview is doing, or how it ended.
                  type: string
                reason:
                  description: "Once it has ended: Idle, Closed, HoldEnded, or one word for the
                    cause."
                  type: string
                backupName:
                  type: string
                endpoint:
                  description: Where the copy answers, while the state is Ready.
                  type: object
                  properties:
                    pod:
                      description: The pod to forward the port from. The local platform has none.
                      type: string
                    port:
                      description: A port on that pod's loopback address, which speaks TLS.
                      type: integer
                    certificate:
                      description: The certificate that the copy shows there, as PEM.
                      type: string
                  required:
                    - port
                    - certificate
                  x-kubernetes-preserve-unknown-fields: true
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
        - name: Target
          type: string
          jsonPath: .spec.targetRef.name
        - name: Backup
          type: string
          jsonPath: .spec.backupName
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
        - jsonPath: .spec.targetRef.name
