import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import type { ServerAccess } from "../../../infra/stack/server-state.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";

export type StorageType = "s3" | "azure";
export type Place = ReturnType<typeof placeAt>;

/** One bucket or container, as the agent and as rclone are told of it. */
export function placeAt(type: StorageType, { s3, azure }: ServerAccess, bucket: string, endpointUrl: string) {
  const block = { bucket, container: bucket, region: s3.region, endpointUrl, credentialsSecret: "storage" };
  const remote =
    type === "s3"
      ? { TYPE: "s3", PROVIDER: "Minio", ACCESS_KEY_ID: s3.accessKeyId, SECRET_ACCESS_KEY: s3.secretAccessKey }
      : { TYPE: "azureblob", ACCOUNT: azure.accountName, KEY: azure.accountKey };
  const settings = Object.entries({ ...remote, ENDPOINT: endpointUrl });
  return {
    type,
    storage: storageFromSpec({ type, [type]: block }, type),
    secrets: {
      AWS_ACCESS_KEY_ID: s3.accessKeyId,
      AWS_SECRET_ACCESS_KEY: s3.secretAccessKey,
      AZURE_STORAGE_ACCOUNT_NAME: azure.accountName,
      AZURE_STORAGE_ACCOUNT_KEY: azure.accountKey,
    } as Record<string, string>,
    remote: `bench:${bucket}`,
    rcloneEnv: Object.fromEntries(settings.map(([name, value]) => [`RCLONE_CONFIG_BENCH_${name}`, value])),
  };
}

/** The same endpoint, behind a proxy in a process of its own. */
export async function behindSlowLink(endpointUrl: string) {
  const { port } = new URL(endpointUrl);
  const script = fileURLToPath(new URL("slow-link.mjs", import.meta.url));
  const proxy = spawn(process.execPath, [script, port], { stdio: ["pipe", "pipe", "inherit"] });
  const [line] = await once(proxy.stdout, "data");
  return { endpointUrl: endpointUrl.replace(`:${port}`, `:${String(line).trim()}`), close: () => proxy.stdin.end() };
}
