# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backups.refloat.dev
spec:
  group: refloat.dev
  scope: Namespaced
  names:
    kind: Backup
    listKind: BackupList
    plural: backups
    singular: backup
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
                  description: The cluster to back up, in the same namespace.
                  type: string
                storageName:
                  description: One of the database's storages.
                  type: string
                containerOptions:
                  type: object
                  properties:
                    env:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    args:
                      type: object
                      properties:
                        xtrabackup:
                          type: array
                          items:
                            type: string
                        xbcloud:
                          type: array
                          items:
                            type: string
                        xbstream:
                          type: array
                          items:
                            type: string
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                activeDeadlineSeconds:
                  type: integer
                startingDeadlineSeconds:
                  type: integer
                runningDeadlineSeconds:
                  type: integer
                suspendedDeadlineSeconds:
                  type: integer
                type:
                  description: Incremental stores only the pages that the last backup lacks. Full
                    when left out.
                  type: string
                  enum:
                    - Full
                    - Incremental
                targetRef:
                  description: The database to back up, in place of pxcCluster.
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
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                state:
                  description: Starting, Running, Suspended, Succeeded or Failed.
                  type: string
                error:
                  description: Why the backup failed or cannot go on.
                  type: string
                progress:
                  description: What the backup is doing now.
                  type: string
                completed:
                  type: string
                  format: date-time
                lastscheduled:
                  type: string
                  format: date-time
                destination:
                  type: string
                type:
                  description: Full or Incremental, as it turned out.
                  type: string
                base:
                  description: "The backup that an incremental one built on. That may be deleted:
                    the shared parts stay."
                  type: string
                storedBytes:
                  description: What the backup has added to the storage.
                  type: number
                storageName:
                  type: string
                storage_type:
                  type: string
                s3:
                  type: object
                  properties:
                    bucket:
                      description: The bucket, or BUCKET/PREFIX.
                      type: string
                    credentialsSecret:
                      description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without
                        one, tasks sign in as their service account.
                      type: string
                    storageClass:
                      type: string
                    serverSideEncryption:
                      type: object
                      properties:
                        sseAlgorithm:
                          description: AES256, aws:kms or aws:kms:dsse.
                          type: string
                        kmsKeyID:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                    region:
                      type: string
                    endpointUrl:
                      type: string
                    caBundle:
                      description: The Secret key that holds the endpoint's CA certificates.
                      type: object
                      properties:
                        name:
                          type: string
                        optional:
                          type: boolean
                        key:
                          type: string
                      required:
                        - key
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                azure:
                  type: object
                  properties:
                    container:
                      description: The container, or CONTAINER/PREFIX.
                      type: string
                    credentialsSecret:
                      description: A Secret with AZURE_STORAGE_ACCOUNT_NAME, and
                        AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN.
                      type: string
                    endpointUrl:
                      type: string
                    storageClass:
                      type: string
                    blockSize:
                      type: integer
                    concurrency:
                      type: integer
                  x-kubernetes-preserve-unknown-fields: true
                pvc:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                verifyTLS:
                  type: boolean
                image:
                  type: string
                sslSecretName:
                  type: string
                sslInternalSecretName:
                  type: string
                vaultSecretName:
                  type: string
                latestRestorableTime:
                  description: The latest time that this backup can be restored to.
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
        - name: Storage
          type: string
          jsonPath: .status.storageName
        - name: Destination
          type: string
          jsonPath: .status.destination
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Drilled
          type: string
          jsonPath: .status.conditions[?(@.type=="Drilled")].reason
        - name: Verified
          type: string
          jsonPath: .status.conditions[?(@.type=="Verified")].reason
        - name: Completed
          type: date
          jsonPath: .status.completed
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      selectableFields:
        - jsonPath: .spec.pxcCluster
        - jsonPath: .spec.targetRef.name
