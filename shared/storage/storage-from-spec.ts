import { Refusal } from "../errors.ts";
import type { SecretRef } from "../kube/secret-ref.ts";
import { isPlainPath, joinPath } from "./keys.ts";
import type { AzureStorage, S3Storage, Storage } from "./object-store.ts";
import { endpointOf, invalidStorage, locationOf, regionOf } from "./storage-address.ts";
import { type UploadFields, uploadOptions } from "./upload-options.ts";

interface RemoteBlock extends UploadFields {
  credentialsSecret?: string;
  endpointUrl?: string;
  caBundle?: { name?: string; key?: string; optional?: boolean };
}

/** The fields of Percona's storage block that say where objects go. */
export interface StorageBlock {
  type?: string;
  verifyTLS?: boolean;
  s3?: RemoteBlock & { bucket?: string; region?: string };
  azure?: RemoteBlock & { container?: string };
  containerOptions?: { args?: { xbcloud?: string[] } };
}

/** `field` is the block's path in its object, for messages. */
export function storageFromSpec(block: StorageBlock, field: string): S3Storage | AzureStorage {
  const type = typeOf(block, field);
  const remote = block[type];
  const at = `${field}.${type}`;
  if (!remote) throw invalidStorage(`${field}.type is "${type}", but ${at} is missing. Add it.`);
  const location =
    type === "s3"
      ? locationOf(type, block.s3?.bucket, `${at}.bucket`)
      : locationOf(type, block.azure?.container, `${at}.container`);
  const endpoint = remote.endpointUrl?.trim();
  const endpointUrl = endpoint ? endpointOf(endpoint, location.bucket, `${at}.endpointUrl`) : undefined;
  const { serverSideEncryption, ...kept } = uploadOptions(remote, block.containerOptions?.args?.xbcloud ?? [], at);
  const common = {
    ...location,
    verifyTLS: block.verifyTLS ?? true,
    ...(endpointUrl && { endpointUrl }),
    ...(remote.caBundle && { caBundle: caBundleOf(remote.caBundle, `${at}.caBundle`) }),
    ...kept,
  };
  const secretName = remote.credentialsSecret?.trim() ?? "";
  const secret = (secretKey: string): SecretRef => ({ secretName, secretKey });
  if (type === "azure") {
    if (!secretName)
      throw invalidStorage(`${at}.credentialsSecret is empty. Name a Secret with the account's name and key.`);
    return {
      type,
      ...common,
      accountName: secret("AZURE_STORAGE_ACCOUNT_NAME"),
      accountKey: { ...secret("AZURE_STORAGE_ACCOUNT_KEY"), optional: true },
      sasToken: { ...secret("AZURE_STORAGE_SAS_TOKEN"), optional: true },
    };
  }
  return {
    type,
    ...common,
    region: regionOf(block.s3?.region, endpointUrl, `${at}.region`),
    ...(secretName && {
      accessKeyId: secret("AWS_ACCESS_KEY_ID"),
      secretAccessKey: secret("AWS_SECRET_ACCESS_KEY"),
      sessionToken: { ...secret("AWS_SESSION_TOKEN"), optional: true },
    }),
    ...(serverSideEncryption && { serverSideEncryption }),
  };
}

/** Such as `s3://backups/prod/KEY`, `azure://backups/KEY` or `pvc/CLAIM/KEY`. */
export function storageUrl(storage: Storage, key = ""): string {
  const root = storage.type === "filesystem" ? `pvc/${storage.claimName}` : `${storage.type}://${storage.bucket}`;
  return [root, storage.prefix, key].filter(Boolean).join("/");
}

/** The claim that a task must mount to open this storage, if it is on one. */
export function claimOf(storage: Storage): string | undefined {
  return storage.type === "filesystem" ? storage.claimName : undefined;
}

export interface Destination {
  type: Storage["type"];
  bucket: string;
  prefix: string;
  /** The backup's folder. */
  name: string;
}

export function parseDestination(destination: string, field: string): Destination {
  const [, scheme, rest = ""] = /^(s3:\/\/|azure:\/\/|pvc\/)(.*)$/.exec(destination.trim()) ?? [];
  const path = joinPath(rest);
  const [bucket = "", ...folders] = path.split("/");
  const name = folders.pop();
  if (isPlainPath(path)) {
    if (scheme === "pvc/" && !name) return { type: "filesystem", bucket, prefix: "", name: bucket };
    if (scheme !== "pvc/" && name)
      return { type: scheme === "s3://" ? "s3" : "azure", bucket, prefix: folders.join("/"), name };
  }
  throw new Refusal(
    "InvalidDestination",
    `${field} is ${JSON.stringify(destination)}, which names no backup. Write s3://BUCKET/NAME, azure://CONTAINER/NAME or pvc/CLAIM, as in a backup's status.destination.`,
  );
}

function typeOf({ type: written, s3, azure }: StorageBlock, field: string): "s3" | "azure" {
  const type = written?.trim().toLowerCase();
  if (type === "s3" || type === "azure") return type;
  if (type) throw invalidStorage(`${field}.type is "${type}", which cannot be used here. Set it to s3 or azure.`);
  if (s3 && azure) throw invalidStorage(`${field} has both an s3 and an azure block. Remove one, or set the type.`);
  if (!s3 && !azure) throw invalidStorage(`${field} has neither an s3 nor an azure block. Add one.`);
  return s3 ? "s3" : "azure";
}

function caBundleOf({ name, key, optional }: NonNullable<RemoteBlock["caBundle"]>, field: string): SecretRef {
  if (!name || !key)
    throw invalidStorage(`${field} is incomplete. Give the name of a Secret and the key that holds the certificates.`);
  return { secretName: name, secretKey: key, ...(optional && { optional }) };
}
