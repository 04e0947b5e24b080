import {
  DeleteObjectCommand,
  GetObjectLockConfigurationCommand,
  HeadObjectCommand,
  ListObjectVersionsCommand,
  type ObjectVersion,
  PutObjectRetentionCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { type ListedVersion, md5, type VersionBackend } from "./backend.ts";
import { s3Fault } from "./s3-client.ts";

/** S3 Object Lock. No request asks to bypass governance, so none can shorten a lock. */
export function s3Versions(client: S3Client, Bucket: string): VersionBackend {
  return {
    async canLock(abortSignal) {
      try {
        const reply = await client.send(new GetObjectLockConfigurationCommand({ Bucket }), { abortSignal });
        return reply.ObjectLockConfiguration?.ObjectLockEnabled === "Enabled";
      } catch (error) {
        if (s3Fault(error).code === "ObjectLockConfigurationNotFoundError") return false;
        throw error;
      }
    },
    async listPage({ start, after, folders, page }, abortSignal) {
      const [KeyMarker, VersionIdMarker] = page ? (JSON.parse(page) as string[]) : [after];
      const query = { Bucket, Prefix: start, KeyMarker, VersionIdMarker: VersionIdMarker || undefined };
      const command = new ListObjectVersionsCommand({ ...query, Delimiter: folders ? "/" : undefined });
      const reply = await client.send(command, { abortSignal });
      if (reply.IsTruncated === undefined && reply.Name === undefined)
        throw new Error("the reply is not an S3 listing");
      if (reply.IsTruncated && !reply.NextKeyMarker)
        throw new Error("the listing is cut short and does not say where it goes on");
      const markers = (reply.DeleteMarkers ?? []).map((marker) => ({ ...listed(marker), isMarker: true }));
      return {
        versions: [...(reply.Versions ?? []).map(listed), ...markers],
        folders: (reply.CommonPrefixes ?? []).flatMap((folder) => folder.Prefix ?? []),
        next: reply.IsTruncated ? JSON.stringify([reply.NextKeyMarker, reply.NextVersionIdMarker ?? ""]) : undefined,
      };
    },
    async lockOf(Key, VersionId, abortSignal) {
      const reply = await client.send(new HeadObjectCommand({ Bucket, Key, VersionId }), { abortSignal });
      return {
        until: reply.ObjectLockRetainUntilDate?.getTime() ?? 0,
        mode: reply.ObjectLockMode && (reply.ObjectLockMode === "COMPLIANCE" ? "Compliance" : "Governance"),
        isHeld: reply.ObjectLockLegalHoldStatus === "ON",
      };
    },
    async lock(Key, VersionId, RetainUntilDate, mode, abortSignal) {
      const Retention = { Mode: mode === "Compliance" ? "COMPLIANCE" : "GOVERNANCE", RetainUntilDate } as const;
      const command = new PutObjectRetentionCommand({ Bucket, Key, VersionId, Retention });
      // The SDK sends only a CRC here, and older servers insist on Content-MD5.
      command.middlewareStack.add(
        (next) => (args) => {
          const { headers, body } = args.request as { headers: Record<string, string>; body: string };
          headers["content-md5"] = md5(Buffer.from(body)).toString("base64");
          return next(args);
        },
        { step: "build" },
      );
      await client.send(command, { abortSignal });
    },
    async delete(Key, VersionId, abortSignal) {
      await client.send(new DeleteObjectCommand({ Bucket, Key, VersionId }), { abortSignal });
    },
  };
}

function listed({ Key = "", VersionId = "", Size = 0, LastModified, IsLatest }: ObjectVersion): ListedVersion {
  return {
    key: Key,
    id: VersionId,
    size: Size,
    modifiedAt: LastModified?.getTime() ?? 0,
    isCurrent: IsLatest === true,
  };
}
