# Written by `npm run build:crds` from shared/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: perconaxtradbclusters.pxc.percona.com
spec:
  group: pxc.percona.com
  scope: Namespaced
  names:
    kind: PerconaXtraDBCluster
    listKind: PerconaXtraDBClusterList
    plural: perconaxtradbclusters
    singular: perconaxtradbcluster
    shortNames:
      - pxc
      - pxcs
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                crVersion:
                  type: string
                pause:
                  description: Stop every member and keep its data.
                  type: boolean
                secretsName:
                  description: The Secret with the system users' passwords. NAME-secrets when left
                    out.
                  type: string
                allowUnsafeConfigurations:
                  type: boolean
                unsafeFlags:
                  type: object
                  properties:
                    tls:
                      type: boolean
                    pxcSize:
                      type: boolean
                    proxySize:
                      type: boolean
                    backupIfUnhealthy:
                      type: boolean
                  x-kubernetes-preserve-unknown-fields: true
                updateStrategy:
                  description: SmartUpdate, RollingUpdate or OnDelete.
                  type: string
                upgradeOptions:
                  type: object
                  properties:
                    apply:
                      type: string
                    schedule:
                      type: string
                    versionServiceEndpoint:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                sslSecretName:
                  type: string
                sslInternalSecretName:
                  type: string
                tls:
                  type: object
                  properties:
                    enabled:
                      type: boolean
                    SANs:
                      type: array
                      items:
                        type: string
                    issuerConf:
                      type: object
                      properties:
                        name:
                          type: string
                        kind:
                          type: string
                        group:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                    caValidityDuration:
                      type: string
                    certValidityDuration:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                users:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      passwordSecretRef:
                        type: object
                        properties:
                          name:
                            type: string
                          key:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                      dbs:
                        type: array
                        items:
                          type: string
                      hosts:
                        type: array
                        items:
                          type: string
                      grants:
                        type: array
                        items:
                          type: string
                      withGrantOption:
                        type: boolean
                    x-kubernetes-preserve-unknown-fields: true
                vaultSecretName:
                  type: string
                platform:
                  description: kubernetes or openshift. Read from the API server when left out.
                  type: string
                enableVolumeExpansion:
                  type: boolean
                ignoreAnnotations:
                  type: array
                  items:
                    type: string
                ignoreLabels:
                  type: array
                  items:
                    type: string
                initImage:
                  description: The older name of initContainer.image.
                  type: string
                initContainer:
                  type: object
                  properties:
                    image:
                      type: string
                    resources:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    containerSecurityContext:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                pxc:
                  type: object
                  properties:
                    size:
                      description: How many members the cluster has.
                      type: integer
                    image:
                      type: string
                    imagePullPolicy:
                      type: string
                    imagePullSecrets:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    serviceAccountName:
                      type: string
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
                      properties:
                        antiAffinityTopologyKey:
                          type: string
                        advanced:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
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
                    configuration:
                      description: Added to the servers' my.cnf.
                      type: string
                    volumeSpec:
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
                    podDisruptionBudget:
                      type: object
                      properties:
                        maxUnavailable:
                          x-kubernetes-int-or-string: true
                        minAvailable:
                          x-kubernetes-int-or-string: true
                      x-kubernetes-preserve-unknown-fields: true
                    gracePeriod:
                      type: integer
                    envVarsSecret:
                      type: string
                    hookScript:
                      type: string
                    livenessDelaySec:
                      type: integer
                    readinessDelaySec:
                      type: integer
                    livenessProbes:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    readinessProbes:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    lifecycle:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    sidecars:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarVolumes:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarPVCs:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarResources:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    extraPVCs:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          claimName:
                            type: string
                          mountPath:
                            type: string
                          subPath:
                            type: string
                          readOnly:
                            type: boolean
                        x-kubernetes-preserve-unknown-fields: true
                    serviceLabels:
                      type: object
                      additionalProperties:
                        type: string
                    serviceAnnotations:
                      type: object
                      additionalProperties:
                        type: string
                    autoRecovery:
                      type: boolean
                    expose:
                      type: object
                      properties:
                        enabled:
                          type: boolean
                        type:
                          type: string
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                        annotations:
                          type: object
                          additionalProperties:
                            type: string
                        loadBalancerIP:
                          type: string
                        loadBalancerClass:
                          type: string
                        loadBalancerSourceRanges:
                          type: array
                          items:
                            type: string
                        externalTrafficPolicy:
                          type: string
                        internalTrafficPolicy:
                          type: string
                        trafficPolicy:
                          description: The older name of externalTrafficPolicy.
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                    replicationChannels:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          isSource:
                            type: boolean
                          sourcesList:
                            type: array
                            items:
                              type: object
                              properties:
                                host:
                                  type: string
                                port:
                                  type: integer
                                weight:
                                  type: integer
                              x-kubernetes-preserve-unknown-fields: true
                          configuration:
                            type: object
                            properties:
                              sourceRetryCount:
                                type: integer
                              sourceConnectRetry:
                                type: integer
                              ssl:
                                type: boolean
                              sslSkipVerify:
                                type: boolean
                              ca:
                                type: string
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                haproxy:
                  type: object
                  properties:
                    size:
                      type: integer
                    image:
                      type: string
                    imagePullPolicy:
                      type: string
                    imagePullSecrets:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    serviceAccountName:
                      type: string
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
                      properties:
                        antiAffinityTopologyKey:
                          type: string
                        advanced:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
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
                    configuration:
                      description: HAProxy's global, defaults and frontend sections, in place of
                        Refloat's.
                      type: string
                    volumeSpec:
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
                    podDisruptionBudget:
                      type: object
                      properties:
                        maxUnavailable:
                          x-kubernetes-int-or-string: true
                        minAvailable:
                          x-kubernetes-int-or-string: true
                      x-kubernetes-preserve-unknown-fields: true
                    gracePeriod:
                      type: integer
                    envVarsSecret:
                      type: string
                    hookScript:
                      type: string
                    livenessDelaySec:
                      type: integer
                    readinessDelaySec:
                      type: integer
                    livenessProbes:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    readinessProbes:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    lifecycle:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    sidecars:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarVolumes:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarPVCs:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarResources:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    extraPVCs:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          claimName:
                            type: string
                          mountPath:
                            type: string
                          subPath:
                            type: string
                          readOnly:
                            type: boolean
                        x-kubernetes-preserve-unknown-fields: true
                    serviceLabels:
                      type: object
                      additionalProperties:
                        type: string
                    serviceAnnotations:
                      type: object
                      additionalProperties:
                        type: string
                    enabled:
                      type: boolean
                    serviceType:
                      type: string
                    externalTrafficPolicy:
                      type: string
                    loadBalancerIP:
                      type: string
                    loadBalancerSourceRanges:
                      type: array
                      items:
                        type: string
                    healthCheck:
                      type: object
                      properties:
                        interval:
                          description: Milliseconds between checks.
                          type: integer
                        rise:
                          type: integer
                        fall:
                          type: integer
                      x-kubernetes-preserve-unknown-fields: true
                    exposePrimary:
                      type: object
                      properties:
                        enabled:
                          type: boolean
                        type:
                          type: string
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                        annotations:
                          type: object
                          additionalProperties:
                            type: string
                        loadBalancerIP:
                          type: string
                        loadBalancerClass:
                          type: string
                        loadBalancerSourceRanges:
                          type: array
                          items:
                            type: string
                        externalTrafficPolicy:
                          type: string
                        internalTrafficPolicy:
                          type: string
                        trafficPolicy:
                          description: The older name of externalTrafficPolicy.
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                    exposeReplicas:
                      type: object
                      properties:
                        enabled:
                          type: boolean
                        type:
                          type: string
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                        annotations:
                          type: object
                          additionalProperties:
                            type: string
                        loadBalancerIP:
                          type: string
                        loadBalancerClass:
                          type: string
                        loadBalancerSourceRanges:
                          type: array
                          items:
                            type: string
                        externalTrafficPolicy:
                          type: string
                        internalTrafficPolicy:
                          type: string
                        trafficPolicy:
                          description: The older name of externalTrafficPolicy.
                          type: string
                        onlyReaders:
                          type: boolean
                      x-kubernetes-preserve-unknown-fields: true
                    replicasServiceEnabled:
                      type: boolean
                    replicasServiceType:
                      type: string
                    replicasServiceLabels:
                      type: object
                      additionalProperties:
                        type: string
                    replicasServiceAnnotations:
                      type: object
                      additionalProperties:
                        type: string
                    replicasExternalTrafficPolicy:
                      type: string
                    replicasLoadBalancerIP:
                      type: string
                    replicasLoadBalancerSourceRanges:
                      type: array
                      items:
                        type: string
                  x-kubernetes-preserve-unknown-fields: true
                proxysql:
                  type: object
                  properties:
                    size:
                      type: integer
                    image:
                      type: string
                    imagePullPolicy:
                      type: string
                    imagePullSecrets:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    serviceAccountName:
                      type: string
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
                      properties:
                        antiAffinityTopologyKey:
                          type: string
                        advanced:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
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
                    configuration:
                      type: string
                    volumeSpec:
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
                    podDisruptionBudget:
                      type: object
                      properties:
                        maxUnavailable:
                          x-kubernetes-int-or-string: true
                        minAvailable:
                          x-kubernetes-int-or-string: true
                      x-kubernetes-preserve-unknown-fields: true
                    gracePeriod:
                      type: integer
                    envVarsSecret:
                      type: string
                    hookScript:
                      type: string
                    livenessDelaySec:
                      type: integer
                    readinessDelaySec:
                      type: integer
                    livenessProbes:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    readinessProbes:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    lifecycle:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    sidecars:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarVolumes:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarPVCs:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sidecarResources:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    extraPVCs:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          claimName:
                            type: string
                          mountPath:
                            type: string
                          subPath:
                            type: string
                          readOnly:
                            type: boolean
                        x-kubernetes-preserve-unknown-fields: true
                    serviceLabels:
                      type: object
                      additionalProperties:
                        type: string
                    serviceAnnotations:
                      type: object
                      additionalProperties:
                        type: string
                    enabled:
                      type: boolean
                    serviceType:
                      type: string
                    externalTrafficPolicy:
                      type: string
                    loadBalancerIP:
                      type: string
                    loadBalancerSourceRanges:
                      type: array
                      items:
                        type: string
                    expose:
                      type: object
                      properties:
                        enabled:
                          type: boolean
                        type:
                          type: string
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                        annotations:
                          type: object
                          additionalProperties:
                            type: string
                        loadBalancerIP:
                          type: string
                        loadBalancerClass:
                          type: string
                        loadBalancerSourceRanges:
                          type: array
                          items:
                            type: string
                        externalTrafficPolicy:
                          type: string
                        internalTrafficPolicy:
                          type: string
                        trafficPolicy:
                          description: The older name of externalTrafficPolicy.
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                pmm:
                  type: object
                  properties:
                    enabled:
                      type: boolean
                    image:
                      type: string
                    imagePullPolicy:
                      type: string
                    resources:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    containerSecurityContext:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    serverHost:
                      type: string
                    serverUser:
                      type: string
                    customClusterName:
                      type: string
                    pxcParams:
                      type: string
                    proxysqlParams:
                      type: string
                    livenessProbes:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    readinessProbes:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                logcollector:
                  type: object
                  properties:
                    enabled:
                      type: boolean
                    image:
                      type: string
                    imagePullPolicy:
                      type: string
                    resources:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    containerSecurityContext:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    configuration:
                      type: string
                    hookScript:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                logCollectorSecretName:
                  type: string
                backup:
                  type: object
                  properties:
                    image:
                      type: string
                    imagePullPolicy:
                      type: string
                    imagePullSecrets:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    serviceAccountName:
                      type: string
                    annotations:
                      type: object
                      additionalProperties:
                        type: string
                    storages:
                      description: The places that backups and binlogs can go to, by name.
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
                    pitr:
                      type: object
                      properties:
                        enabled:
                          description: Archive binlogs, for point-in-time restores.
                          type: boolean
                        storageName:
                          type: string
                        timeBetweenUploads:
                          description: Seconds between uploads.
                          type: number
                        timeoutSeconds:
                          type: number
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    schedule:
                      type: array
                      items:
                        type: object
                        properties:
                          keep:
                            type: integer
                          retention:
                            type: object
                            properties:
                              type:
                                type: string
                              count:
                                type: integer
                              deleteFromStorage:
                                type: boolean
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            type: string
                          schedule:
                            type: string
                          storageName:
                            type: string
                        required:
                          - name
                          - schedule
                          - storageName
                        x-kubernetes-preserve-unknown-fields: true
                    allowParallel:
                      type: boolean
                    backoffLimit:
                      description: How often a backup's task is tried again.
                      type: integer
                    activeDeadlineSeconds:
                      type: integer
                    startingDeadlineSeconds:
                      type: integer
                    runningDeadlineSeconds:
                      type: integer
                    suspendedDeadlineSeconds:
                      type: integer
                    ttlSecondsAfterFinished:
                      type: integer
                  x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                state:
                  description: initializing, ready, stopping, paused or error.
                  type: string
                host:
                  type: string
                size:
                  type: integer
                ready:
                  type: integer
                message:
                  type: array
                  items:
                    type: string
                observedGeneration:
                  type: integer
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                    x-kubernetes-preserve-unknown-fields: true
                pxc:
                  type: object
                  properties:
                    status:
                      type: string
                    size:
                      type: integer
                    ready:
                      type: integer
                    message:
                      type: string
                    version:
                      type: string
                    image:
                      type: string
                    labelSelectorPath:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                haproxy:
                  type: object
                  properties:
                    status:
                      type: string
                    size:
                      type: integer
                    ready:
                      type: integer
                    message:
                      type: string
                    version:
                      type: string
                    image:
                      type: string
                    labelSelectorPath:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                proxysql:
                  type: object
                  properties:
                    status:
                      type: string
                    size:
                      type: integer
                    ready:
                      type: integer
                    message:
                      type: string
                    version:
                      type: string
                    image:
                      type: string
                    labelSelectorPath:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                backup:
                  type: object
                  properties:
                    status:
                      type: string
                    size:
                      type: integer
                    ready:
                      type: integer
                    message:
                      type: string
                    version:
                      type: string
                    image:
                      type: string
                    labelSelectorPath:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                pmm:
                  type: object
                  properties:
                    status:
                      type: string
                    size:
                      type: integer
                    ready:
                      type: integer
                    message:
                      type: string
                    version:
                      type: string
                    image:
                      type: string
                    labelSelectorPath:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                logcollector:
                  type: object
                  properties:
                    status:
                      type: string
                    size:
                      type: integer
                    ready:
                      type: integer
                    message:
                      type: string
                    version:
                      type: string
                    image:
                      type: string
                    labelSelectorPath:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                pxcReplication:
                  type: object
                  properties:
                    replicationChannels:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          sourceRetryCount:
                            type: integer
                          sourceConnectRetry:
                            type: integer
                          ssl:
                            type: boolean
                          sslSkipVerify:
                            type: boolean
                          ca:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-preserve-unknown-fields: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.pxc.size
          statusReplicasPath: .status.pxc.size
          labelSelectorPath: .status.pxc.labelSelectorPath
      additionalPrinterColumns:
        - name: Endpoint
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: PXC
          type: string
          jsonPath: .status.pxc.ready
        - name: proxysql
          type: string
          jsonPath: .status.proxysql.ready
        - name: haproxy
          type: string
          jsonPath: .status.haproxy.ready
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-10-0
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-11-0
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-2-0
      served: false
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-3-0
      served: false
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-4-0
      served: false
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-5-0
      served: false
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-6-0
      served: false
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-7-0
      served: false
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-8-0
      served: false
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
    - name: v1-9-0
      served: false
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
      additionalPrinterColumns:
        - name: ENDPOINT
          type: string
          jsonPath: .status.host
        - name: Status
          type: string
          jsonPath: .status.state
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
