import type { S3Storage } from "./object-store.ts";
import { invalidStorage } from "./storage-address.ts";

export interface UploadFields {
  storageClass?: string;
  serverSideEncryption?: { sseAlgorithm?: string; kmsKeyID?: string };
}

const ALGORITHMS = ["AES256", "aws:kms", "aws:kms:dsse"];
const XBCLOUD_OPTIONS = {
  storageClass: /^--(?:s3-storage-class|google-storage-class|azure-tier-class)[= ]\s*(\S+)$/i,
  sseAlgorithm: /^--header[= ]\s*x-amz-server-side-encryption:\s*(\S+)$/i,
  kmsKeyID: /^--header[= ]\s*x-amz-server-side-encryption-aws-kms-key-id:\s*(\S+)$/i,
};

/** How the server is to keep new objects. Percona's CRDs have no fields for that, so xbcloud's options count too. */
export function uploadOptions(
  fields: UploadFields,
  xbcloudArgs: readonly string[],
  at: string,
): Pick<S3Storage, "storageClass" | "serverSideEncryption"> {
  const args = xbcloudArgs.map((arg) => arg.replace(/["']/g, "").trim());
  const fromArgs = (name: keyof typeof XBCLOUD_OPTIONS): string | undefined =>
    args.map((arg) => XBCLOUD_OPTIONS[name].exec(arg)?.[1]).findLast(Boolean);
  const storageClass = fields.storageClass?.trim() || fromArgs("storageClass");
  const kmsKeyID = fields.serverSideEncryption?.kmsKeyID?.trim() || fromArgs("kmsKeyID");
  const given =
    fields.serverSideEncryption?.sseAlgorithm?.trim() || fromArgs("sseAlgorithm") || (kmsKeyID && "aws:kms");
  const sseAlgorithm = ALGORITHMS.find((name) => name.toLowerCase() === given?.toLowerCase());
  if (given && (!sseAlgorithm || (kmsKeyID && sseAlgorithm === "AES256"))) {
    throw invalidStorage(
      `${at}.serverSideEncryption.sseAlgorithm is ${JSON.stringify(given)}. Set it to AES256, or to aws:kms or aws:kms:dsse, which alone take a kmsKeyID.`,
    );
  }
  return {
    ...(storageClass && { storageClass }),
    ...(sseAlgorithm && { serverSideEncryption: { sseAlgorithm, ...(kmsKeyID && { kmsKeyID }) } }),
  };
}
