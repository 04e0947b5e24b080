import { ListMultipartUploadsCommand } from "@aws-sdk/client-s3";
import type { ServerAccess } from "../../../infra/stack/server-state.ts";
import { s3Admin } from "./credentials.ts";

/** The keys of a bucket's open uploads. MinIO lists those of every bucket, unless it is asked about one key. */
export async function openS3Uploads(access: ServerAccess["s3"], Bucket: string) {
  const client = s3Admin(access);
  const list = async (Prefix?: string) =>
    (await client.send(new ListMultipartUploadsCommand({ Bucket, Prefix }))).Uploads ?? [];
  try {
    const keys = new Set((await list()).map(({ Key }) => Key));
    return (await Promise.all([...keys].map(list))).flat().map(({ Key = "" }) => Key);
  } finally {
    client.destroy();
  }
}
