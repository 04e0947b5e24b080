import type { BlobClient, BlobHierarchyListSegment, BlobItem, ContainerClient } from "@azure/storage-blob";
import type { ListedVersion, VersionBackend } from "./backend.ts";

const PAGE_SIZE = 1000;

/** Azure's version-level immutability. A locked policy stands for Compliance, and an unlocked one for Governance. */
export function azureVersions(container: ContainerClient): VersionBackend {
  const blob = (key: string, version: string): BlobClient => container.getBlobClient(key).withVersion(version);
  return {
    async canLock(abortSignal) {
      return (await container.getProperties({ abortSignal })).isImmutableStorageWithVersioningEnabled === true;
    },
    async listPage({ start, after, folders, page }, abortSignal) {
      const options = { prefix: start, startFrom: page ? undefined : after, includeVersions: true, abortSignal };
      const settings = { continuationToken: page, maxPageSize: PAGE_SIZE };
      const listing = folders ? container.listBlobsByHierarchy("/", options) : container.listBlobsFlat(options);
      const reply = await listing.byPage(settings).next();
      if (reply.done) return { versions: [], folders: [] };
      const { segment, continuationToken } = reply.value;
      return {
        versions: segment.blobItems.map(listed),
        folders: ((segment as BlobHierarchyListSegment).blobPrefixes ?? []).map(({ name }) => name),
        next: continuationToken || undefined,
      };
    },
    async lockOf(key, version, abortSignal) {
      const reply = await blob(key, version).getProperties({ abortSignal });
      return {
        until: reply.immutabilityPolicyExpiresOn?.getTime() ?? 0,
        mode: reply.immutabilityPolicyMode?.toLowerCase() === "locked" ? "Compliance" : "Governance",
        isHeld: reply.legalHold,
      };
    },
    async lock(key, version, expiriesOn, mode) {
      const policyMode = mode === "Compliance" ? "Locked" : "Unlocked";
      await blob(key, version).setImmutabilityPolicy({ expiriesOn, policyMode });
    },
    async delete(key, version, abortSignal) {
      await blob(key, version).delete({ abortSignal });
    },
  };
}

function listed({ name, versionId = "", isCurrentVersion, properties }: BlobItem): ListedVersion {
  // A version's id is the time at which it was made, and finer than its other dates.
  const modifiedAt = Date.parse(versionId) || properties.lastModified.getTime();
  const isCurrent = !versionId || isCurrentVersion === true;
  return { key: name, id: versionId, size: properties.contentLength ?? 0, modifiedAt, isCurrent };
}
