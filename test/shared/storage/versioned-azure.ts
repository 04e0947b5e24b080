import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

interface Blob {
  name: string;
  id: string;
  bytes: Buffer;
  isCurrent: boolean;
  until?: string;
  mode?: string;
}

const PAGE = 3;

/**
 * One container with version-level immutability, as Azure's reference describes it, since Azurite has no versions.
 * It checks no signature, and cuts its listings into small pages.
 */
export async function startVersionedAzure() {
  const blobs: Blob[] = [];
  /** With `guardsCurrent`, a locked blob cannot be deleted. Without, it becomes a previous version. */
  const settings = { guardsCurrent: true };
  let made = 0;

  function list(query: URLSearchParams) {
    const [prefix, delimiter] = [query.get("prefix") ?? "", query.get("delimiter")];
    const withVersions = query.get("include") === "versions";
    const entries = blobs
      .filter(({ name, isCurrent }) => name.startsWith(prefix) && (withVersions || isCurrent))
      .sort((a, b) => (a.name === b.name ? 0 : a.name < b.name ? -1 : 1))
      .map(({ name, id, bytes, isCurrent }) => {
        const end = delimiter ? name.indexOf(delimiter, prefix.length) : -1;
        if (end >= 0) return `<BlobPrefix><Name>${name.slice(0, end + 1)}</Name></BlobPrefix>`;
        const current = isCurrent ? "<IsCurrentVersion>true</IsCurrentVersion>" : "";
        const properties = `<Last-Modified>${new Date(id).toUTCString()}</Last-Modified><Content-Length>${bytes.length}</Content-Length>`;
        return `<Blob><Name>${name}</Name><VersionId>${id}</VersionId>${current}<Properties>${properties}</Properties></Blob>`;
      });
    const [all, at] = [[...new Set(entries)], Number(query.get("marker") ?? 0)];
    const next = at + PAGE < all.length ? at + PAGE : "";
    return `<EnumerationResults><Blobs>${all.slice(at, at + PAGE).join("")}</Blobs><NextMarker>${next}</NextMarker></EnumerationResults>`;
  }

  const server = http.createServer(async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url ?? "", "http://azure");
    const { method, headers } = request;
    const bytes = await buffer(request);
    const reply = (status: number, sent: object = {}, body?: Buffer | string) =>
      void response.writeHead(status, { ...sent }).end(body);
    const refuse = (status: number, code: string) => reply(status, { "x-ms-error-code": code });
    if (query.get("comp") === "list") return reply(200, { "content-type": "application/xml" }, list(query));
    if (query.get("restype")) return reply(200, { "x-ms-immutable-storage-with-versioning-enabled": "true" });

    const [name, id] = [decodeURIComponent(pathname.split("/").slice(3).join("/")), query.get("versionid")];
    const blob = blobs.find((one) => one.name === name && (id ? one.id === id : one.isCurrent));
    if (method === "PUT" && !query.get("comp")) {
      if (blob && headers["if-none-match"]) return refuse(409, "BlobAlreadyExists");
      if (blob) blob.isCurrent = false;
      const id = new Date().toISOString().replace("Z", `${String(made++).padStart(4, "0")}Z`);
      blobs.push({ name, id, bytes, isCurrent: true });
      return reply(201, { "x-ms-version-id": id });
    }
    if (!blob) return refuse(404, "BlobNotFound");
    if (query.get("comp") === "immutabilityPolicies") {
      const [until, mode] = ["until-date", "mode"].map((one) => `${headers[`x-ms-immutability-policy-${one}`]}`);
      if (blob.mode === "locked" && (mode !== "Locked" || Date.parse(until) < Date.parse(blob.until ?? "")))
        return refuse(409, "ImmutabilityPolicyLocked");
      Object.assign(blob, { until, mode: mode.toLowerCase() });
      return reply(200);
    }
    if (method === "DELETE") {
      if (id && blob.isCurrent) return refuse(403, "OperationNotAllowedOnRootBlob");
      if (Date.parse(blob.until ?? "") > Date.now() && (id || settings.guardsCurrent))
        return refuse(409, "BlobImmutableDueToPolicy");
      if (id) blobs.splice(blobs.indexOf(blob), 1);
      blob.isCurrent = false;
      return reply(202);
    }
    const [, first = 0, last] = /(\d+)-(\d*)/.exec(`${headers["x-ms-range"]}`) ?? [];
    const body = blob.bytes.subarray(Number(first), last ? Number(last) + 1 : undefined);
    const policy = { "x-ms-immutability-policy-until-date": blob.until, "x-ms-immutability-policy-mode": blob.mode };
    const range = `bytes ${first}-${Number(first) + body.length - 1}/${blob.bytes.length}`;
    reply(
      200,
      { etag: blob.id, "content-length": body.length, "content-range": range, ...(blob.until && policy) },
      body,
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    endpointUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}/account`,
    blobs,
    settings,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
