import type { z } from "zod";
import { fields, flag, integer, open, openList, text, textMap, texts } from "../fields.ts";

export const s3Schema = fields({
  bucket: text.describe("The bucket, or BUCKET/PREFIX."),
  credentialsSecret: text.describe(
    "A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without one, tasks sign in as their service account.",
  ),
  storageClass: text,
  serverSideEncryption: fields({ sseAlgorithm: text.describe("AES256, aws:kms or aws:kms:dsse."), kmsKeyID: text }),
  region: text,
  endpointUrl: text,
  caBundle: fields({ name: text, optional: flag })
    .extend({ key: text })
    .describe("The Secret key that holds the endpoint's CA certificates."),
});

export const azureSchema = fields({
  container: text.describe("The container, or CONTAINER/PREFIX."),
  credentialsSecret: text.describe(
    "A Secret with AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN.",
  ),
  endpointUrl: text,
  storageClass: text,
  blockSize: integer,
  concurrency: integer,
});

export const containerOptionsSchema = fields({
  env: openList,
  args: fields({ xtrabackup: texts, xbcloud: texts, xbstream: texts }),
});

export const volumeSchema = fields({ persistentVolumeClaim: open, emptyDir: open, hostPath: open });

/** Where a pod may run and what it may use. */
export const podFields = {
  labels: textMap,
  annotations: textMap,
  nodeSelector: textMap,
  resources: open,
  affinity: open,
  tolerations: openList,
  topologySpreadConstraints: openList,
  podSecurityContext: open,
  containerSecurityContext: open,
  priorityClassName: text,
  schedulerName: text,
  runtimeClassName: text,
};

export const storageSchema = fields({
  type: text.describe("s3, azure or filesystem."),
  s3: s3Schema,
  azure: azureSchema,
  volume: volumeSchema,
  verifyTLS: flag.describe("False accepts any certificate from the endpoint. True when left out."),
  containerOptions: containerOptionsSchema,
  ...podFields,
});

export type StorageSpec = z.infer<typeof storageSchema>;
export type ContainerOptions = z.infer<typeof containerOptionsSchema>;
