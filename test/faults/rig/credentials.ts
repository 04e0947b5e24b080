import { S3Client } from "@aws-sdk/client-s3";
import {
  ContainerSASPermissions,
  generateBlobSASQueryParameters,
  StorageSharedKeyCredential,
} from "@azure/storage-blob";
import type { ServerAccess } from "../../../infra/stack/server-state.ts";

export interface Credentials {
  /** The entries of the Secret. */
  entries: Record<string, string>;
  /** What every request that is signed with them shows. */
  mark: string;
}

export function s3Admin({ endpointUrl, region, ...credentials }: ServerAccess["s3"]) {
  return new S3Client({ endpoint: endpointUrl, region, credentials, forcePathStyle: true, defaultsMode: "standard" });
}

/** A new key from MinIO's own token service. */
export async function newS3Credentials(access: ServerAccess["s3"]): Promise<Credentials> {
  const scope = { signingName: "sts", signingService: "sts", signingRegion: access.region };
  const signer = await s3Admin(access).config.signer({ name: "sigv4", properties: {}, ...scope });
  const url = new URL(access.endpointUrl);
  const body = "Action=AssumeRole&Version=2011-06-15&DurationSeconds=86400";
  const headers = { host: url.host, "content-type": "application/x-www-form-urlencoded" };
  const request = { method: "POST", protocol: "http:", hostname: url.hostname, path: "/", headers, body };
  const signed = await signer.sign(request, scope);
  const reply = await (await fetch(url, { method: "POST", headers: signed.headers, body })).text();
  const field = (name: string) => {
    const value = new RegExp(`<${name}>(.*)</${name}>`).exec(reply)?.[1];
    if (!value) throw new Error(`MinIO gave no ${name}: ${reply}`);
    return value;
  };
  const entries = {
    AWS_ACCESS_KEY_ID: field("AccessKeyId"),
    AWS_SECRET_ACCESS_KEY: field("SecretAccessKey"),
    AWS_SESSION_TOKEN: field("SessionToken"),
  };
  return { entries, mark: entries.AWS_ACCESS_KEY_ID };
}

/** A new SAS token, in the key's place. */
export function newAzureCredentials(
  { accountName, accountKey }: ServerAccess["azure"],
  container: string,
): Credentials {
  const token = generateBlobSASQueryParameters(
    {
      containerName: container,
      permissions: ContainerSASPermissions.parse("racwdl"),
      expiresOn: new Date(Date.now() + 86_400_000),
    },
    new StorageSharedKeyCredential(accountName, accountKey),
  );
  const entries = { AZURE_STORAGE_ACCOUNT_NAME: accountName, AZURE_STORAGE_ACCOUNT_KEY: String(token) };
  return { entries, mark: token.signature };
}
