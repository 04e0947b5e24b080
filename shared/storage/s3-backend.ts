import type { Agent } from "node:http";
import type { Readable } from "node:stream";
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListMultipartUploadsCommand,
  ListObjectsCommand,
  ListObjectsV2Command,
  type ListObjectsV2Output,
  type MultipartUpload,
  PutObjectCommand,
  type ServerSideEncryption,
  type StorageClass,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import { type Backend, md5, sizeFromContentRange, type Upload, WRITE_ID, type Write } from "./backend.ts";
import type { S3Credentials } from "./credentials.ts";
import { isPassing, isUnsupported } from "./faults.ts";
import type { S3Storage } from "./object-store.ts";
import { readExactly } from "./pieces.ts";
import { s3Client, s3Fault } from "./s3-client.ts";
import { s3Versions } from "./s3-versions.ts";

type Page = ListObjectsV2Output & { NextMarker?: string };

/** Marks a page of the first version of the listing, which older servers give in place of the second. */
const AFTER_KEY = "\0";
const SOCKET_BUFFER = 256 * 1024;

export function s3Backend(storage: S3Storage, credentials: S3Credentials | undefined, pool: Agent): Backend {
  const client = s3Client(storage, credentials, pool);
  const Bucket = storage.bucket;
  const describe = ({ key, id, storageClass }: Write) => ({
    Bucket,
    Key: key,
    Metadata: { [WRITE_ID]: id },
    StorageClass: storageClass as StorageClass | undefined,
    ServerSideEncryption: storage.serverSideEncryption?.sseAlgorithm as ServerSideEncryption | undefined,
    SSEKMSKeyId: storage.serverSideEncryption?.kmsKeyID,
  });
  const discarder =
    ({ Key, UploadId }: MultipartUpload): Upload["discard"] =>
    async (abortSignal) => {
      await client.send(new AbortMultipartUploadCommand({ Bucket, Key, UploadId }), { abortSignal });
    };

  const isAmazon = !storage.endpointUrl || /\.amazonaws\.com(\.cn)?$/.test(new URL(storage.endpointUrl).hostname);
  let takesConditions = true;
  /** Writes for which the server may have begun an upload whose id never arrived, or that could not be discarded. */
  const mayHaveStrays = new WeakSet<Write>();

  /** Servers other than Amazon's may ignore or refuse If-None-Match, so a HEAD comes first. A short race remains. */
  async function guarded<Reply>(
    write: Write,
    abortSignal: AbortSignal,
    send: (condition: { IfNoneMatch?: string }) => Promise<Reply>,
  ): Promise<Reply> {
    if (write.createOnly && !isAmazon && (await exists(write.key, abortSignal)))
      throw Object.assign(new Error("the object exists"), { $metadata: { httpStatusCode: 412 } });
    const isConditional = write.createOnly && takesConditions;
    try {
      return await send(isConditional ? { IfNoneMatch: "*" } : {});
    } catch (error) {
      const fault = s3Fault(error);
      if (isAmazon || !isConditional || !(isUnsupported(fault) || (fault.status === 400 && !isPassing(fault))))
        throw error;
      const reply = await send({});
      takesConditions = false;
      return reply;
    }
  }

  async function exists(Key: string, abortSignal: AbortSignal): Promise<boolean> {
    try {
      await client.send(new HeadObjectCommand({ Bucket, Key }), { abortSignal });
      return true;
    } catch (error) {
      if (isPassing(s3Fault(error))) throw error;
      // A reply to HEAD has no body, so any other cause is left for the write to name.
      return false;
    }
  }

  /** A server that refuses a large body hangs up before its reply is read. A write without a body gets the reply. */
  async function refusalToWrite(write: Write, abortSignal: AbortSignal): Promise<unknown> {
    try {
      mayHaveStrays.add(write);
      const { UploadId } = await client.send(new CreateMultipartUploadCommand(describe(write)), { abortSignal });
      await discarder({ Key: write.key, UploadId })(abortSignal).then(
        () => mayHaveStrays.delete(write),
        () => {},
      );
      return undefined;
    } catch (error) {
      return isPassing(s3Fault(error)) || isUnsupported(s3Fault(error)) ? undefined : error;
    }
  }

  async function listUploads(Prefix: string | undefined, abortSignal: AbortSignal): Promise<MultipartUpload[]> {
    const uploads: MultipartUpload[] = [];
    for (let markers = {}; ; ) {
      const page = await client.send(new ListMultipartUploadsCommand({ Bucket, Prefix, ...markers }), { abortSignal });
      uploads.push(...(page.Uploads ?? []));
      if (!page.IsTruncated || !page.NextKeyMarker) return uploads;
      markers = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
    }
  }

  async function uploadsUnder(start: string, abortSignal: AbortSignal): Promise<MultipartUpload[]> {
    let uploads = await listUploads(start, abortSignal);
    // MinIO takes the prefix for a whole key, but lists the entire bucket, where the credentials allow that.
    if (uploads.length === 0 && storage.endpointUrl) {
      uploads = await listUploads(undefined, abortSignal).catch((error) => {
        if (s3Fault(error).status !== 403) throw error;
        return [];
      });
    }
    return uploads.filter(({ Key }) => Key?.startsWith(start));
  }

  /** Begins each further attempt at a write, so that one which succeeds leaves no upload open. */
  async function discardStrays(write: Write, abortSignal: AbortSignal): Promise<void> {
    if (!mayHaveStrays.has(write)) return;
    try {
      for (const upload of await uploadsUnder(write.key, abortSignal))
        if (upload.Key === write.key) await discarder(upload)(abortSignal);
    } catch (error) {
      if (isPassing(s3Fault(error))) throw error;
    }
    mayHaveStrays.delete(write);
  }

  return {
    mostPieces: 10_000,
    versions: s3Versions(client, Bucket),
    async put(write, Body, abortSignal) {
      await discardStrays(write, abortSignal);
      const content = withChecksum(Body);
      try {
        const { VersionId } = await guarded(write, abortSignal, (condition) => {
          const command = new PutObjectCommand({ ...describe(write), ...condition, ...content });
          return client.send(signedWith(write.sha256, command), { abortSignal });
        });
        // While versioning is suspended, each write replaces the version of this name.
        return VersionId === "null" ? undefined : VersionId;
      } catch (error) {
        const hungUp = Body.length > SOCKET_BUFFER && /^(ECONNRESET|EPIPE)$/.test(s3Fault(error).code ?? "");
        throw (hungUp && (await refusalToWrite(write, abortSignal))) || error;
      }
    },
    async startUpload(write, abortSignal) {
      await discardStrays(write, abortSignal);
      mayHaveStrays.add(write);
      const { UploadId } = await client.send(new CreateMultipartUploadCommand(describe(write)), { abortSignal });
      const upload = { Bucket, Key: write.key, UploadId };
      return {
        async send(PartNumber, Body, abortSignal) {
          const command = new UploadPartCommand({ ...upload, PartNumber, ...withChecksum(Body) });
          return (await client.send(command, { abortSignal })).ETag ?? "";
        },
        async commit(etags, abortSignal) {
          const Parts = etags.map((ETag, index) => ({ ETag, PartNumber: index + 1 }));
          await guarded(write, abortSignal, (condition) =>
            client.send(new CompleteMultipartUploadCommand({ ...upload, ...condition, MultipartUpload: { Parts } }), {
              abortSignal,
            }),
          );
        },
        discard: discarder(upload),
      };
    },
    async writeIdOf(Key, abortSignal) {
      return (await client.send(new HeadObjectCommand({ Bucket, Key }), { abortSignal })).Metadata?.[WRITE_ID] ?? "";
    },
    async get(Key, range, abortSignal, into, VersionId) {
      const Range = range && `bytes=${range.offset}-${range.offset + range.length - 1}`;
      const reply = await client.send(new GetObjectCommand({ Bucket, Key, Range, VersionId }), { abortSignal });
      const body = reply.Body as Readable;
      const bytes =
        reply.ContentLength === undefined
          ? Buffer.concat(await body.toArray())
          : await readExactly(body, reply.ContentLength, into);
      const size = sizeFromContentRange(reply.ContentRange) ?? bytes.length;
      // A server may answer a range with the whole object.
      return { bytes: range && !reply.ContentRange ? bytes.subarray(range.offset) : bytes, size, etag: reply.ETag };
    },
    async listPage(Prefix, token, abortSignal) {
      const page: Page = token?.startsWith(AFTER_KEY)
        ? await client.send(new ListObjectsCommand({ Bucket, Prefix, Marker: token.slice(1) }), { abortSignal })
        : await client.send(new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken: token }), { abortSignal });
      // Any web server answers 200, and its page must not pass for an empty bucket.
      if (page.IsTruncated === undefined && page.Name === undefined) throw new Error("the reply is not an S3 listing");
      const objects = (page.Contents ?? []).map(({ Key = "", Size = 0, LastModified }) => ({
        key: Key,
        size: Size,
        modifiedAt: LastModified?.getTime(),
      }));
      if (!page.IsTruncated) return { objects };
      if (page.NextContinuationToken) return { objects, next: page.NextContinuationToken };
      const last = page.NextMarker || objects.at(-1)?.key;
      if (!last) throw new Error("the listing is cut short and does not say where it goes on");
      return { objects, next: AFTER_KEY + last };
    },
    async listFolders(Prefix, ContinuationToken, abortSignal) {
      const command = new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken, Delimiter: "/" });
      const page = await client.send(command, { abortSignal });
      if (page.IsTruncated === undefined && page.Name === undefined) throw new Error("the reply is not an S3 listing");
      const folders = (page.CommonPrefixes ?? []).flatMap((folder) => folder.Prefix ?? []);
      return { folders, next: page.IsTruncated ? page.NextContinuationToken : undefined };
    },
    async delete(Key, abortSignal) {
      return (await client.send(new DeleteObjectCommand({ Bucket, Key }), { abortSignal })).DeleteMarker === true;
    },
    openUploads: async (start, abortSignal) =>
      (await uploadsUnder(start, abortSignal)).map((upload) => ({ discard: discarder(upload) })),

    faultOf: s3Fault,
  };
}

/**
 * Under default Object Lock retention, Amazon refuses a body without a checksum, and the signature's SHA-256 does not
 * count. Content-MD5 is the one form that S3's look-alikes take too.
 */
function withChecksum(Body: Buffer): { Body: Buffer; ContentMD5: string } {
  return { Body, ContentMD5: md5(Body).toString("base64") };
}

/** The signer hashes the body itself unless it finds this header. */
function signedWith(sha256: string | undefined, command: PutObjectCommand): PutObjectCommand {
  if (!sha256) return command;
  command.middlewareStack.add(
    (next) => (args) => {
      (args.request as { headers: Record<string, string> }).headers["x-amz-content-sha256"] = sha256;
      return next(args);
    },
    { step: "build" },
  );
  return command;
}
