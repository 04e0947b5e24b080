apiVersion: refloat.dev/v1alpha1
kind: BackupPolicy
metadata:
  name: hippo
  namespace: default
spec:
  targetRef:
    kind: PostgresCluster
    name: hippo
  archive:
    storageName: s3
    intervalSeconds: 1
  storages:
    s3:
      type: s3
      s3:
        bucket: backups
        region: us-east-1
        endpointUrl: $S3_ENDPOINT
        credentialsSecret: s3-credentials
    azure:
      type: azure
      azure:
        container: backups
        endpointUrl: $AZURE_ENDPOINT
        credentialsSecret: azure-credentials
