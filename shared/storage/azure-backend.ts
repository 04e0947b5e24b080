import type { Agent } from "node:http";
import { addAbortSignal, type Readable } from "node:stream";
import {
  type BlockBlobClient,
  type BlockBlobCommitBlockListOptions,
  ContainerClient,
  type ContainerListBlobsOptions,
  newPipeline,
  RestError,
  StorageSharedKeyCredential,
} from "@azure/storage-blob";
import { codeOf, messageOf } from "../errors.ts";
import { azureVersions } from "./azure-versions.ts";
import { type Backend, md5, retryAfterMs, sizeFromContentRange, type Upload, WRITE_ID, type Write } from "./backend.ts";
import type { AzureCredentials } from "./credentials.ts";
import type { AzureStorage } from "./object-store.ts";
import { readExactly } from "./pieces.ts";

const PAGE_SIZE = 1000;

export function azureBackend(storage: AzureStorage, credentials: AzureCredentials, pool: Agent): Backend {
  const container = connect(storage, credentials, pool);
  const blob = (key: string): BlockBlobClient => container.getBlockBlobClient(key);
  const describe = ({ id, createOnly, storageClass }: Write): BlockBlobCommitBlockListOptions => ({
    metadata: { [WRITE_ID]: id },
    tier: storageClass,
    conditions: createOnly ? { ifNoneMatch: "*" } : {},
  });
  // Blocks go only with their blob. Those staged beside a committed blob are left for Azure to expire.
  const discarder =
    (key: string): Upload["discard"] =>
    async (abortSignal) => {
      if (await blob(key).exists({ abortSignal })) return;
      await blob(key).delete({ conditions: { ifNoneMatch: "*" }, abortSignal });
    };

  async function listNames(options: ContainerListBlobsOptions): Promise<string[]> {
    const names: string[] = [];
    for await (const { name } of container.listBlobsFlat(options)) names.push(name);
    return names;
  }

  return {
    mostPieces: 50_000,
    versions: azureVersions(container),
    async put(write, bytes, abortSignal) {
      // Azure's signature does not cover the body.
      const blobHTTPHeaders = { blobContentMD5: md5(bytes) };
      const options = { ...describe(write), blobHTTPHeaders, abortSignal };
      return (await blob(write.key).upload(bytes, bytes.length, options)).versionId;
    },
    async startUpload(write) {
      return {
        async send(number, bytes, abortSignal) {
          // With the write's id in them, two writers of one key never mix their blocks.
          const blockId = btoa(`${write.id}-${String(number).padStart(5, "0")}`);
          await blob(write.key).stageBlock(blockId, bytes, bytes.length, {
            transactionalContentMD5: md5(bytes),
            abortSignal,
          });
          return blockId;
        },
        async commit(blockIds, abortSignal) {
          await blob(write.key).commitBlockList(blockIds, { ...describe(write), abortSignal });
        },
        discard: discarder(write.key),
      };
    },
    async writeIdOf(key, abortSignal) {
      return (await blob(key).getProperties({ abortSignal })).metadata?.[WRITE_ID] ?? "";
    },
    async get(key, range, abortSignal, into, version) {
      const source = version ? blob(key).withVersion(version) : blob(key);
      const reply = await source.download(range?.offset, range?.length, { maxRetryRequests: 0, abortSignal });
      const body = addAbortSignal(abortSignal, reply.readableStreamBody as Readable);
      const bytes = await readExactly(body, reply.contentLength ?? 0, into);
      return { bytes, size: sizeFromContentRange(reply.contentRange) ?? bytes.length, etag: reply.etag };
    },
    async listPage(prefix, continuationToken, abortSignal) {
      const pages = container
        .listBlobsFlat({ prefix, abortSignal })
        .byPage({ continuationToken, maxPageSize: PAGE_SIZE });
      const page = await pages.next();
      if (page.done) return { objects: [] };
      const objects = page.value.segment.blobItems
        // An account with a hierarchical namespace lists its folders too.
        .filter(({ properties }) => (properties as { ResourceType?: string }).ResourceType !== "directory")
        .map(({ name, properties }) => ({
          key: name,
          size: properties.contentLength ?? 0,
          modifiedAt: properties.lastModified?.getTime(),
        }));
      return { objects, next: page.value.continuationToken || undefined };
    },
    async listFolders(prefix, continuationToken, abortSignal) {
      const page = await container
        .listBlobsByHierarchy("/", { prefix, abortSignal })
        .byPage({ continuationToken, maxPageSize: PAGE_SIZE })
        .next();
      if (page.done) return { folders: [] };
      const folders = (page.value.segment.blobPrefixes ?? []).map(({ name }) => name);
      return { folders, next: page.value.continuationToken || undefined };
    },
    async delete(key, abortSignal) {
      await blob(key).delete({ abortSignal });
      return true;
    },
    async openUploads(start, abortSignal) {
      const all = await listNames({ prefix: start, includeUncommitedBlobs: true, abortSignal });
      const committed = new Set(await listNames({ prefix: start, abortSignal }));
      return all.filter((key) => !committed.has(key)).map((key) => ({ discard: discarder(key) }));
    },
    faultOf(error) {
      if (!(error instanceof RestError)) return { code: codeOf(error), message: messageOf(error) };
      const code = error.response?.headers.get("x-ms-error-code") ?? error.code;
      const pause = retryAfterMs(error.response?.headers.get("retry-after"));
      return { status: error.statusCode, code, message: error.message, retryAfterMs: pause };
    },
  };
}

function connect(storage: AzureStorage, credentials: AzureCredentials, pool: Agent): ContainerClient {
  const { accountName } = credentials;
  const signer =
    "accountKey" in credentials ? new StorageSharedKeyCredential(accountName, credentials.accountKey) : undefined;
  const pipeline = newPipeline(signer, {
    retryOptions: { maxTries: 1 },
  });
  pipeline.factories.push({
    create: (next) => ({
      sendRequest(request) {
        request.agent = pool;
        return next.sendRequest(request);
      },
    }),
  });
  const endpoint = storage.endpointUrl ?? `https://${accountName}.blob.core.windows.net`;
  const query = "sasToken" in credentials ? `?${credentials.sasToken}` : "";
  return new ContainerClient(`${endpoint}/${storage.bucket}${query}`, pipeline);
}
