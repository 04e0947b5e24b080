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
  ListObjectsV2Command,
  type MultipartUpload,
  PutObjectCommand,
  S3Client,
  S3ServiceException,
  type StorageClass,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import { codeOf, messageOf } from "../errors.ts";
import { type Backend, type Fault, sizeFromContentRange, type Upload, WRITE_ID, type Write } from "./backend.ts";
import type { S3Storage } from "./object-store.ts";
import { readExactly } from "./pieces.ts";

export interface S3Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

/** Services that want the bucket in the host name. All others get it in the path. */
const BUCKET_IN_HOST = /\.(amazonaws\.com(\.cn)?|aliyuncs\.com|myqcloud\.com)$/;

export function s3Backend(storage: S3Storage, credentials: S3Credentials, pool: Agent): Backend {
  const client = connect(storage, credentials, pool);
  const Bucket = storage.bucket;
  const describe = ({ key, id }: Write) => ({
    Bucket,
    Key: key,
    Metadata: { [WRITE_ID]: id },
    StorageClass: storage.storageClass as StorageClass | undefined,
  });
  const condition = (write: Write): { IfNoneMatch?: string } => (write.createOnly ? { IfNoneMatch: "*" } : {});
  const discarder =
    ({ Key, UploadId }: MultipartUpload): Upload["discard"] =>
    async (abortSignal) => {
      await client.send(new AbortMultipartUploadCommand({ Bucket, Key, UploadId }), { abortSignal });
    };

  async function listUploads(Prefix: string | undefined, abortSignal: AbortSignal): Promise<MultipartUpload[]> {
    const uploads: MultipartUpload[] = [];
    for (let markers = {}; ; ) {
      const page = await client.send(new ListMultipartUploadsCommand({ Bucket, Prefix, ...markers }), { abortSignal });
      uploads.push(...(page.Uploads ?? []));
      if (!page.IsTruncated) return uploads;
      markers = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
    }
  }

  return {
    mostPieces: 10_000,
    async put(write, Body, abortSignal) {
      await client.send(new PutObjectCommand({ ...describe(write), ...condition(write), Body }), { abortSignal });
    },
    async startUpload(write, abortSignal) {
      const { UploadId } = await client.send(new CreateMultipartUploadCommand(describe(write)), { abortSignal });
      const upload = { Bucket, Key: write.key, UploadId };
      return {
        async send(PartNumber, Body, abortSignal) {
          return (
            (await client.send(new UploadPartCommand({ ...upload, PartNumber, Body }), { abortSignal })).ETag ?? ""
          );
        },
        async commit(etags, abortSignal) {
          const Parts = etags.map((ETag, index) => ({ ETag, PartNumber: index + 1 }));
          const input = { ...upload, ...condition(write), MultipartUpload: { Parts } };
          await client.send(new CompleteMultipartUploadCommand(input), { abortSignal });
        },
        discard: discarder(upload),
      };
    },
    async writeIdOf(Key, abortSignal) {
      return (await client.send(new HeadObjectCommand({ Bucket, Key }), { abortSignal })).Metadata?.[WRITE_ID] ?? "";
    },
    async get(Key, range, abortSignal) {
      const Range = range && `bytes=${range.offset}-${range.offset + range.length - 1}`;
      const reply = await client.send(new GetObjectCommand({ Bucket, Key, Range }), { abortSignal });
      const body = reply.Body as Readable;
      const bytes =
        reply.ContentLength === undefined
          ? Buffer.concat(await body.toArray())
          : await readExactly(body, reply.ContentLength);
      return { bytes, size: sizeFromContentRange(reply.ContentRange) ?? bytes.length, etag: reply.ETag };
    },
    async listPage(Prefix, ContinuationToken, abortSignal) {
      const page = await client.send(new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken }), { abortSignal });
      // Any web server answers 200, and its page must not pass for an empty bucket.
      if (page.IsTruncated === undefined && page.Name === undefined) throw new Error("the reply is not an S3 listing");
      const objects = (page.Contents ?? []).map(({ Key = "", Size = 0 }) => ({ key: Key, size: Size }));
      return { objects, next: page.IsTruncated ? page.NextContinuationToken : undefined };
    },
    async listFolders(Prefix, ContinuationToken, abortSignal) {
      const command = new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken, Delimiter: "/" });
      const page = await client.send(command, { abortSignal });
      if (page.IsTruncated === undefined && page.Name === undefined) throw new Error("the reply is not an S3 listing");
      const folders = (page.CommonPrefixes ?? []).flatMap((folder) => folder.Prefix ?? []);
      return { folders, next: page.IsTruncated ? page.NextContinuationToken : undefined };
    },
    async delete(Key, abortSignal) {
      await client.send(new DeleteObjectCommand({ Bucket, Key }), { abortSignal });
    },
    async openUploads(start, abortSignal) {
      let uploads = await listUploads(start, abortSignal);
      // MinIO takes the prefix for a whole key, but lists the entire bucket, where the credentials allow that.
      if (uploads.length === 0 && storage.endpointUrl) {
        uploads = await listUploads(undefined, abortSignal).catch((error) => {
          if (faultOf(error).status !== 403) throw error;
          return [];
        });
      }
      return uploads.filter(({ Key }) => Key?.startsWith(start)).map((upload) => ({ discard: discarder(upload) }));
    },
    faultOf,
  };
}

function faultOf(error: unknown): Fault {
  const status = (error as Partial<S3ServiceException>).$metadata?.httpStatusCode;
  return { status, code: error instanceof S3ServiceException ? error.name : codeOf(error), message: messageOf(error) };
}

/** Every setting that the SDK would otherwise take from AWS_* variables, ~/.aws or the instance is given. */
function connect(storage: S3Storage, credentials: S3Credentials, pool: Agent): S3Client {
  const { endpointUrl, region } = storage;
  // The SDK's notice about its future releases would land in logs and in tasks' output. The lock file pins it.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  return new S3Client({
    region,
    credentials,
    endpoint: endpointUrl,
    forcePathStyle: endpointUrl !== undefined && !BUCKET_IN_HOST.test(new URL(endpointUrl).hostname),
    requestHandler: { httpAgent: pool, httpsAgent: pool },
    maxAttempts: 1,
    retryMode: "standard",
    defaultsMode: "legacy",
    ignoreConfiguredEndpointUrls: true,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
    useArnRegion: false,
    disableS3ExpressSessionAuth: false,
    authSchemePreference: [],
    userAgentAppId: "refloat",
    // The signature already covers each body's SHA-256, and many S3 look-alikes reject the newer checksums.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  });
}
