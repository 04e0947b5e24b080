import { randomBytes } from "node:crypto";
import {
  CreateBucketCommand,
  DeleteBucketCommand,
  DeleteObjectCommand,
  GetObjectRetentionCommand,
  ListObjectVersionsCommand,
  type ListObjectVersionsOutput,
  PutObjectCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import type { ServerAccess } from "../../infra/stack/server-state.ts";
import { asAdmin } from "./strict-bucket.ts";

type Access = ServerAccess["s3"];

export type LockedBucket = Awaited<ReturnType<typeof lockableBucket>>;

/** Makes a bucket with Object Lock and no default retention, in place of any empty one. Its methods bypass Refloat. */
export async function lockableBucket(access: Access, Bucket: string) {
  const admin = <T>(use: (client: S3Client) => Promise<T>) => asAdmin(access, use);
  await admin(async (client) => {
    await client.send(new DeleteBucketCommand({ Bucket })).catch(() => {});
    await client.send(new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: true }));
  });
  const listed = (Prefix = "") => versionsIn(access, Bucket, Prefix);

  return {
    listed,
    /** The dates until which each version of an object is locked, oldest first. 0 stands for no lock. */
    locksOf: (Key: string) =>
      admin(async (client) => {
        const dates = [];
        for (const { VersionId } of (await listed(Key)).versions.filter((version) => version.Key === Key).reverse()) {
          const reply = await client.send(new GetObjectRetentionCommand({ Bucket, Key, VersionId })).catch(() => {});
          dates.push(reply?.Retention?.RetainUntilDate?.getTime() ?? 0);
        }
        return dates;
      }),
    /** Deletes every version that the server lets go, and hides the rest. */
    deleteEverything: () =>
      admin(async (client) => {
        for (const { Key, VersionId } of (await listed()).versions) {
          await client.send(new DeleteObjectCommand({ Bucket, Key, VersionId })).catch(() => {});
          await client.send(new DeleteObjectCommand({ Bucket, Key }));
        }
      }),
    /** Puts random bytes on top of every object: as many as it has, or for every other one a few. */
    overwriteEverything: () =>
      admin(async (client) => {
        const sizes = new Map((await listed()).versions.map(({ Key, Size = 0 }) => [Key, Size]));
        for (const [at, [Key, size]] of [...sizes].entries())
          await client.send(new PutObjectCommand({ Bucket, Key, Body: randomBytes(at % 2 ? size : 100) }));
      }),
  };
}

export function versionsIn(access: Access, Bucket: string, Prefix = "") {
  return asAdmin(access, async (client) => {
    const pages: ListObjectVersionsOutput[] = [];
    do {
      const { NextKeyMarker: KeyMarker, NextVersionIdMarker: VersionIdMarker } = pages.at(-1) ?? {};
      pages.push(await client.send(new ListObjectVersionsCommand({ Bucket, Prefix, KeyMarker, VersionIdMarker })));
    } while (pages.at(-1)?.IsTruncated);
    return {
      versions: pages.flatMap((page) => page.Versions ?? []),
      markers: pages.flatMap((page) => page.DeleteMarkers ?? []),
    };
  });
}
