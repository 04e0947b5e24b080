import { readFile } from "node:fs/promises";
import { HOW_TO_MAKE_A_KEY, parseKey } from "../../../shared/crypto/keyring.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { ReadSecret } from "../../../shared/kube/secret-ref.ts";
import type { AzureStorage, S3Storage } from "../../../shared/storage/object-store.ts";
import { type StorageBlock, storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { badUsage } from "../program/exit-codes.ts";

/** A place that is named by its URL alone, with the credentials of the user's environment. */
export interface Bucket {
  storage: S3Storage | AzureStorage;
  /** How a cluster's spec would name it. */
  block: StorageBlock;
}

type Env = Record<string, string | undefined>;

/** These names stand in for Secrets. No Secret can have these names. */
const ENVIRONMENT = "(the environment)";
const KEY_FILE = "(a key file)";
const ROLE_VARIABLES = ["AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];

export async function bucketAt(url: string, keyFiles: readonly string[] = [], env: Env = process.env): Promise<Bucket> {
  const [, type, path] = /^(s3|azure):\/\/([\w.-]+(?:\/.*)?)$/.exec(url) ?? [];
  // The URL is not quoted, as it may hold a password or a signature.
  if (!path) throw badUsage("Write a bucket's URL as s3://BUCKET[/PREFIX] or azure://CONTAINER[/PREFIX].");
  const common = { credentialsSecret: ENVIRONMENT };
  const s3 = {
    ...(hasRole(env) ? {} : common),
    bucket: path,
    region: env.AWS_REGION || env.AWS_DEFAULT_REGION,
    endpointUrl: env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL,
    ...(env.AWS_CA_BUNDLE && { caBundle: { name: ENVIRONMENT, key: "AWS_CA_BUNDLE" } }),
  };
  const block =
    type === "s3"
      ? { type, s3 }
      : { type, azure: { ...common, container: path, endpointUrl: azureAccount(env).endpointUrl } };
  const storage = storageFromSpec(block, "the URL's storage");
  const others = keyFiles.map((secretKey) => ({ secretName: KEY_FILE, secretKey }));
  const read = readLocalSecret(env);
  for (const ref of others) {
    if (!parseKey((await read(ref)) ?? ""))
      throw badUsage(
        `--key-file ${ref.secretKey} does not hold 32 bytes in base64 or hex, such as ${HOW_TO_MAKE_A_KEY}.`,
      );
  }
  return { block, storage: others.length > 0 ? { ...storage, encryption: { others } } : storage };
}

/** Reads only variables, and the files that the user named. */
export function readLocalSecret(env: Env = process.env): ReadSecret {
  const { name, key, token } = azureAccount(env);
  const values: Env = {
    ...env,
    AZURE_STORAGE_ACCOUNT_NAME: name,
    AZURE_STORAGE_ACCOUNT_KEY: key,
    AZURE_STORAGE_SAS_TOKEN: token,
  };
  const read: ReadSecret = async ({ secretName, secretKey, optional }) => {
    const file = secretName === KEY_FILE ? secretKey : secretKey === "AWS_CA_BUNDLE" && env.AWS_CA_BUNDLE;
    if (file)
      return readFile(file, "utf8").catch((error) =>
        Promise.reject(badUsage(`Cannot read ${file}: ${messageOf(error)}`)),
      );
    if (values[secretKey] || optional) return values[secretKey];
    const mend = secretKey.startsWith("AWS")
      ? "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and AWS_ENDPOINT_URL unless the bucket is Amazon's."
      : "Set AZURE_STORAGE_CONNECTION_STRING to one that has an AccountName and an AccountKey.";
    throw new Refusal("NoCredentials", `The environment holds no credentials for the bucket. ${mend}`);
  };
  return Object.assign(read, { lendsIdentity: hasRole(env) });
}

/** The AWS SDK finds the credentials only where a variable sends it to them, so it never goes looking by itself. */
function hasRole(env: Env): boolean {
  return !env.AWS_ACCESS_KEY_ID && ROLE_VARIABLES.some((name) => env[name]);
}

/** Storage errors name the fields of a cluster's spec. This says what stands for them here. */
export function inBucketTerms(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  error.message = error.message
    .replace(`Secret "${ENVIRONMENT}" (credentialsSecret)`, "the environment")
    .replace(/(correct|Correct) (s3\.bucket|azure\.container)/, "$1 the URL")
    .replace(
      /it has no Secret, and the pod has no cloud identity( \(.*\))\. .*/,
      "no credentials were found$1. Sign in again.",
    )
    .replace("s3.region", "AWS_REGION")
    .replace(/\bendpointUrl\b/g, "the endpoint (AWS_ENDPOINT_URL or AZURE_STORAGE_CONNECTION_STRING)")
    .replace("Point spec.pitr.backupSource at", "Point --binlogs at");
  if (error instanceof Refusal && error.reason === "EncryptionKeyNotFound")
    error.message += " Here, give it with --key-file.";
  return error;
}

function azureAccount(env: Env): { name?: string; key?: string; token?: string; endpointUrl?: string } {
  const pairs = (env.AZURE_STORAGE_CONNECTION_STRING ?? "").matchAll(/(\w+)=([^;]*)/g);
  const fields = new Map([...pairs].map(([, name = "", value]) => [name.toLowerCase(), value]));
  const host = /^https:\/\/(\w+)\.blob\./.exec(fields.get("blobendpoint") ?? "")?.[1];
  const name = fields.get("accountname") ?? host ?? env.AZURE_STORAGE_ACCOUNT;
  const suffix = fields.get("endpointsuffix");
  return {
    name,
    key: fields.get("accountkey") ?? env.AZURE_STORAGE_KEY,
    token: fields.get("sharedaccesssignature") ?? env.AZURE_STORAGE_SAS_TOKEN,
    endpointUrl:
      fields.get("blobendpoint") ??
      (suffix && `${fields.get("defaultendpointsprotocol") ?? "https"}://${name}.blob.${suffix}`),
  };
}
