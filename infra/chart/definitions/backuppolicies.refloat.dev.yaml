# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backuppolicies.refloat.dev
spec:
  group: refloat.dev
  scope: Namespaced
  names:
    kind: BackupPolicy
    listKind: BackupPolicyList
    plural: backuppolicies
    singular: backuppolicy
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
                storage:
                  description: Where snapshots go before an upgrade. By default the storage of its
                    archive, or its first.
                  type: object
                  properties:
                    type:
                      description: s3, azure or filesystem.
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
                            AZURE_STORAGE_ACCOUNT_KEY or
                            AZURE_STORAGE_SAS_TOKEN.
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
                    volume:
                      type: object
                      properties:
                        persistentVolumeClaim:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        emptyDir:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        hostPath:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    verifyTLS:
                      description: False accepts any certificate from the endpoint. True when left
                        out.
                      type: boolean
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
                    labels:
                      type: object
                      additionalProperties:
                        type: string
                    annotations:
                      type: object
                      additionalProperties:
                        type: string
                    nodeSelector:
                      type: object
                      additionalProperties:
                        type: string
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
                    topologySpreadConstraints:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    podSecurityContext:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    containerSecurityContext:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    priorityClassName:
                      type: string
                    schedulerName:
                      type: string
                    runtimeClassName:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                storages:
                  description: "For a StatefulSet or a PostgresCluster: where its backups and its
                    log may go, by name."
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      type:
                        description: s3, azure or filesystem.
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
                              AZURE_STORAGE_ACCOUNT_KEY or
                              AZURE_STORAGE_SAS_TOKEN.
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
                      volume:
                        type: object
                        properties:
                          persistentVolumeClaim:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          emptyDir:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          hostPath:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      verifyTLS:
                        description: False accepts any certificate from the endpoint. True when left
                          out.
                        type: boolean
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
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      nodeSelector:
                        type: object
                        additionalProperties:
                          type: string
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
                      topologySpreadConstraints:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      podSecurityContext:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      containerSecurityContext:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      priorityClassName:
                        type: string
                      schedulerName:
                        type: string
                      runtimeClassName:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                archive:
                  description: Archives the binlogs or the WAL of a StatefulSet or a
                    PostgresCluster, for restores to a point in time.
                  type: object
                  properties:
                    enabled:
                      description: True when left out. With false, storageName still says where the
                        earlier log is.
                      type: boolean
                    storageName:
                      description: One of spec.storages. It may be left out where there is only one.
                      type: string
                    intervalSeconds:
                      description: How often the newest of the log is uploaded. 10 by default.
                      type: number
                    maxWalSize:
                      description: "PostgreSQL: the most WAL that a server keeps for a stalled
                        archive, such as 4Gi. By default a quarter of its
                        volume, and 8Gi at most."
                      type: string
                    resources:
                      description: For the archiver's pod.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                connection:
                  description: How to reach a database that Refloat does not run.
                  type: object
                  properties:
                    engine:
                      description: "StatefulSet: what it runs, where its image and variables do not
                        tell. MariaDB counts as mysql."
                      type: string
                      enum:
                        - mysql
                        - postgres
                    user:
                      description: "PostgreSQL: the superuser that initdb made, by default postgres.
                        MySQL: Refloat's account, by default root."
                      type: string
                    passwordSecret:
                      description: Where that user's password is. By default where the container takes
                        it from.
                      type: object
                      properties:
                        name:
                          type: string
                        key:
                          type: string
                      required:
                        - name
                        - key
                      x-kubernetes-preserve-unknown-fields: true
                    authoritySecret:
                      description: The authority that must vouch for the servers' certificates. By
                        default the Secret behind --ssl-ca, or a
                        PostgresCluster's own.
                      type: object
                      properties:
                        name:
                          type: string
                        key:
                          type: string
                      required:
                        - name
                        - key
                      x-kubernetes-preserve-unknown-fields: true
                    accounts:
                      description: More accounts that a restore gives their Secret's password. By
                        default those that the container's variables name.
                      type: array
                      items:
                        type: object
                        properties:
                          user:
                            type: string
                          passwordSecret:
                            type: object
                            properties:
                              name:
                                type: string
                              key:
                                type: string
                            required:
                              - name
                              - key
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                          - user
                          - passwordSecret
                        x-kubernetes-preserve-unknown-fields: true
                    replication:
                      description: "PostgreSQL: who may open a replication connection for an upgrade.
                        By default the superuser."
                      type: object
                      properties:
                        user:
                          type: string
                        passwordSecret:
                          type: object
                          properties:
                            name:
                              type: string
                            key:
                              type: string
                          required:
                            - name
                            - key
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                        - user
                      x-kubernetes-preserve-unknown-fields: true
                    programs:
                      description: The folder of PostgreSQL's programs in the upgrade's image, with
                        {version} in it.
                      type: string
                    container:
                      description: "StatefulSet: the container that runs the server. By default the
                        first that looks like a database server."
                      type: string
                    port:
                      description: "StatefulSet: the server's port. By default 3306 or 5432."
                      type: integer
                      minimum: 1
                    dataFolder:
                      description: "StatefulSet: the data folder. By default where the official or
                        Bitnami's image has it."
                      type: string
                    replicaStatefulSets:
                      description: "StatefulSet: other StatefulSets whose pods are all replicas of
                        this one."
                      type: array
                      items:
                        type: string
                  x-kubernetes-preserve-unknown-fields: true
                schedules:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      schedule:
                        description: A cron expression, @daily or @every 6h. CRON_TZ=ZONE may come
                          first.
                        type: string
                      storageName:
                        description: One of spec.storages, or of a PerconaXtraDBCluster's
                          spec.backup.storages.
                        type: string
                      type:
                        description: Incremental, the default, takes a full backup each week or when
                          that is cheaper.
                        type: string
                        enum:
                          - Full
                          - Incremental
                    required:
                      - name
                      - schedule
                      - storageName
                    x-kubernetes-preserve-unknown-fields: true
                retention:
                  type: object
                  properties:
                    keep:
                      description: How many of the newest good backups to keep.
                      type: integer
                      minimum: 0
                    hourly:
                      description: Keep the newest good backup of each of the last so many hours that
                        have one, in UTC.
                      type: integer
                      minimum: 0
                    daily:
                      description: Keep the newest good backup of each of the last so many days that
                        have one, in UTC.
                      type: integer
                      minimum: 0
                    weekly:
                      description: Keep the newest good backup of each of the last so many weeks that
                        have one, in UTC.
                      type: integer
                      minimum: 0
                    monthly:
                      description: Keep the newest good backup of each of the last so many months that
                        have one, in UTC.
                      type: integer
                      minimum: 0
                    yearly:
                      description: Keep the newest good backup of each of the last so many years that
                        have one, in UTC.
                      type: integer
                      minimum: 0
                    window:
                      description: Every second of this much of the past stays restorable, such as 7d.
                      type: string
                    safetyBackups:
                      description: How long the data that a restore replaced is kept. 7d by default.
                      type: string
                    includeManual:
                      description: Also prune backups that no schedule made, with their data.
                      type: boolean
                    binlogs:
                      description: All, the default, keeps every kept backup's binlogs or WAL. With
                        Window, older backups restore only as taken.
                      type: string
                      enum:
                        - All
                        - Window
                    dryRun:
                      description: Prune nothing, and tell in an Event what would go.
                      type: boolean
                    compact:
                      description: Merge the archive's small segments. True by default.
                      type: boolean
                  x-kubernetes-preserve-unknown-fields: true
                mirrors:
                  description: Other storages that get a copy of its backups and its archive.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      storage:
                        description: An s3 or azure storage, with credentials of its own.
                        type: object
                        properties:
                          type:
                            description: s3, azure or filesystem.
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
                                  AZURE_STORAGE_ACCOUNT_KEY or
                                  AZURE_STORAGE_SAS_TOKEN.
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
                          volume:
                            type: object
                            properties:
                              persistentVolumeClaim:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              emptyDir:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              hostPath:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                          verifyTLS:
                            description: False accepts any certificate from the endpoint. True when left
                              out.
                            type: boolean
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
                          labels:
                            type: object
                            additionalProperties:
                              type: string
                          annotations:
                            type: object
                            additionalProperties:
                              type: string
                          nodeSelector:
                            type: object
                            additionalProperties:
                              type: string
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
                          topologySpreadConstraints:
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          podSecurityContext:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          containerSecurityContext:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          priorityClassName:
                            type: string
                          schedulerName:
                            type: string
                          runtimeClassName:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                      retention:
                        description: What this mirror keeps, manual backups included. Without it, it
                          keeps everything.
                        type: object
                        properties:
                          keep:
                            description: How many of the newest good backups to keep.
                            type: integer
                            minimum: 0
                          hourly:
                            description: Keep the newest good backup of each of the last so many hours that
                              have one, in UTC.
                            type: integer
                            minimum: 0
                          daily:
                            description: Keep the newest good backup of each of the last so many days that
                              have one, in UTC.
                            type: integer
                            minimum: 0
                          weekly:
                            description: Keep the newest good backup of each of the last so many weeks that
                              have one, in UTC.
                            type: integer
                            minimum: 0
                          monthly:
                            description: Keep the newest good backup of each of the last so many months that
                              have one, in UTC.
                            type: integer
                            minimum: 0
                          yearly:
                            description: Keep the newest good backup of each of the last so many years that
                              have one, in UTC.
                            type: integer
                            minimum: 0
                          window:
                            description: Every second of this much of the past stays restorable, such as 7d.
                            type: string
                          safetyBackups:
                            description: How long the data that a restore replaced is kept. 7d by default.
                            type: string
                          binlogs:
                            description: All, the default, keeps every kept backup's binlogs or WAL. With
                              Window, older backups restore only as taken.
                            type: string
                            enum:
                              - All
                              - Window
                        x-kubernetes-preserve-unknown-fields: true
                      lock:
                        description: Locks all that the retention's window needs, by S3 Object Lock or
                          Azure's immutability.
                        type: object
                        properties:
                          mode:
                            description: Compliance, the default, yields to nobody. Governance yields to
                              whoever has the right to bypass it.
                            type: string
                            enum:
                              - Compliance
                              - Governance
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                lock:
                  description: Locks all that the retention's window needs, by S3 Object Lock or
                    Azure's immutability.
                  type: object
                  properties:
                    mode:
                      description: Compliance, the default, yields to nobody. Governance yields to
                        whoever has the right to bypass it.
                      type: string
                      enum:
                        - Compliance
                        - Governance
                  x-kubernetes-preserve-unknown-fields: true
                encryption:
                  type: object
                  properties:
                    enabled:
                      description: False stores new data in the clear again. Removing this block or
                        the policy does not.
                      type: boolean
                    secretName:
                      description: A Secret whose every entry is a key of 32 random bytes, in base64
                        or hex.
                      type: string
                    key:
                      description: The entry that encrypts new data. Needed once the Secret has
                        several.
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                drills:
                  type: object
                  properties:
                    schedule:
                      description: When to restore the newest backup into scratch space.
                      type: string
                    verifySchedule:
                      description: When to read the newest backup's parts against their checksums.
                      type: string
                    checks:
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
                    scratch:
                      description: A claim for each drill and each restore of tables, in place of the
                        node's disk.
                      type: object
                      properties:
                        size:
                          description: Such as 200Gi.
                          type: string
                        storageClassName:
                          type: string
                      required:
                        - size
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                bandwidth:
                  type: object
                  properties:
                    backups:
                      description: Bytes a second, such as 50Mi, that each backup or upgrade snapshot
                        may upload.
                      x-kubernetes-int-or-string: true
                    drills:
                      description: Bytes a second that each drill may download of its backup.
                      x-kubernetes-int-or-string: true
                  x-kubernetes-preserve-unknown-fields: true
                notifications:
                  description: The webhooks that alerts go to.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      secretName:
                        description: A Secret with the keys url and signingKey. Slack's format needs
                          only url.
                        type: string
                      format:
                        description: CloudEvents when left out.
                        type: string
                        enum:
                          - CloudEvents
                          - Slack
                    required:
                      - name
                      - secretName
                    x-kubernetes-preserve-unknown-fields: true
                targetRef:
                  description: The database, in the same namespace.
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
              required:
                - targetRef
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                database:
                  description: KIND/NAME of the database that this status tells of.
                  type: string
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
                protection:
                  type: object
                  properties:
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
                    timeline:
                      description: The timeline that the database's server is on.
                      type: string
                    restorableFrom:
                      type: string
                      format: date-time
                    restorableUntil:
                      type: string
                      format: date-time
                    lastBackup:
                      description: The newest good backup.
                      type: object
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        at:
                          type: string
                          format: date-time
                      required:
                        - kind
                        - name
                        - at
                      x-kubernetes-preserve-unknown-fields: true
                    lastArchivedAt:
                      description: The commit time of the newest archived transaction.
                      type: string
                      format: date-time
                    archiveStalledSince:
                      description: Commits after this may be missing from the archive.
                      type: string
                      format: date-time
                    archiveRead:
                      description: The archive was read and has no gap, so its lag is known.
                      type: boolean
                    lastDrill:
                      type: object
                      properties:
                        passed:
                          type: boolean
                        at:
                          type: string
                          format: date-time
                        drill:
                          description: The Drill's name.
                          type: string
                        backup:
                          type: string
                        reason:
                          type: string
                        message:
                          type: string
                        recoverySeconds:
                          type: number
                      required:
                        - passed
                        - at
                        - drill
                        - backup
                        - reason
                        - message
                      x-kubernetes-preserve-unknown-fields: true
                    lastVerify:
                      type: object
                      properties:
                        passed:
                          type: boolean
                        at:
                          type: string
                          format: date-time
                        drill:
                          description: The Drill's name.
                          type: string
                        backup:
                          type: string
                        reason:
                          type: string
                        message:
                          type: string
                        recoverySeconds:
                          type: number
                      required:
                        - passed
                        - at
                        - drill
                        - backup
                        - reason
                        - message
                      x-kubernetes-preserve-unknown-fields: true
                    schedules:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          action:
                            type: string
                            enum:
                              - Backup
                              - Drill
                              - Verify
                          schedule:
                            type: string
                          nextRun:
                            type: string
                            format: date-time
                          lastRun:
                            type: string
                            format: date-time
                          missedAt:
                            description: When its next run counts as missed, unless it has started.
                            type: string
                            format: date-time
                          problem:
                            description: Why it cannot run, with the mend.
                            type: string
                          waiting:
                            description: Why a run that is due has not started.
                            type: string
                        required:
                          - name
                          - action
                          - schedule
                        x-kubernetes-preserve-unknown-fields: true
                    mirrors:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          url:
                            type: string
                          lastBackup:
                            description: The newest backup that it holds.
                            type: object
                            properties:
                              folder:
                                type: string
                              at:
                                type: string
                                format: date-time
                            required:
                              - folder
                              - at
                            x-kubernetes-preserve-unknown-fields: true
                          lastCommitAt:
                            description: The newest commit that it holds.
                            type: string
                            format: date-time
                          behindSince:
                            description: What was stored after this may be missing from it. Absent while it
                              keeps up.
                            type: string
                            format: date-time
                          lockedUntil:
                            type: string
                            format: date-time
                        required:
                          - name
                        x-kubernetes-preserve-unknown-fields: true
                    locks:
                      type: array
                      items:
                        type: object
                        properties:
                          storage:
                            type: string
                          lockedUntil:
                            type: string
                            format: date-time
                        required:
                          - storage
                        x-kubernetes-preserve-unknown-fields: true
                    problems:
                      description: Each cause of a False status, the gravest first.
                      type: array
                      items:
                        type: object
                        properties:
                          type:
                            description: Such as BackupFailed, ScheduleMissed, ArchiveStalled, ArchiveGap or
                              DrillFailed.
                            type: string
                          subject:
                            description: The schedule or the storage, where several may have this problem.
                            type: string
                          object:
                            description: The backup, drill, restore or upgrade that failed.
                            type: string
                          reason:
                            type: string
                          message:
                            type: string
                          since:
                            type: string
                            format: date-time
                        required:
                          - type
                          - reason
                          - message
                          - since
                        x-kubernetes-preserve-unknown-fields: true
                    installation:
                      description: The namespace whose Lease refloat-watcher tells whether this is
                        kept up.
                      type: string
                  required:
                    - status
                    - reason
                    - message
                    - schedules
                  x-kubernetes-preserve-unknown-fields: true
                notifications:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      firing:
                        description: What it was alerted of, and has not recovered yet.
                        type: array
                        items:
                          type: object
                          properties:
                            type:
                              description: Such as BackupFailed, ScheduleMissed, ArchiveStalled, ArchiveGap or
                                DrillFailed.
                              type: string
                            subject:
                              description: The schedule or the storage, where several may have this problem.
                              type: string
                            object:
                              description: The backup, drill, restore or upgrade that failed.
                              type: string
                            reason:
                              type: string
                            message:
                              type: string
                            since:
                              type: string
                              format: date-time
                          required:
                            - type
                            - reason
                            - message
                            - since
                          x-kubernetes-preserve-unknown-fields: true
                      pending:
                        description: Alerts that it has not accepted yet, oldest first.
                        type: array
                        items:
                          type: object
                          properties:
                            id:
                              description: The same in every try, so that a receiver can drop repeats.
                              type: string
                            time:
                              type: string
                              format: date-time
                            resolved:
                              type: boolean
                            problem:
                              type: object
                              properties:
                                type:
                                  description: Such as BackupFailed, ScheduleMissed, ArchiveStalled, ArchiveGap or
                                    DrillFailed.
                                  type: string
                                subject:
                                  description: The schedule or the storage, where several may have this problem.
                                  type: string
                                object:
                                  description: The backup, drill, restore or upgrade that failed.
                                  type: string
                                reason:
                                  type: string
                                message:
                                  type: string
                                since:
                                  type: string
                                  format: date-time
                              required:
                                - type
                                - reason
                                - message
                                - since
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                            - id
                            - time
                            - resolved
                            - problem
                          x-kubernetes-preserve-unknown-fields: true
                      lastDelivery:
                        type: string
                        format: date-time
                      retry:
                        type: object
                        properties:
                          failures:
                            type: integer
                          at:
                            type: string
                            format: date-time
                          cause:
                            type: string
                        required:
                          - failures
                          - at
                          - cause
                        x-kubernetes-preserve-unknown-fields: true
                      dropped:
                        description: Alerts that were given up because too many were pending.
                        type: integer
                    required:
                      - name
                      - firing
                      - pending
                    x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Kind
          type: string
          jsonPath: .spec.targetRef.kind
        - name: Database
          type: string
          jsonPath: .spec.targetRef.name
        - name: Protected
          type: string
          jsonPath: .status.protection.status
        - name: Reason
          type: string
          jsonPath: .status.protection.reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      selectableFields:
        - jsonPath: .spec.targetRef.name
