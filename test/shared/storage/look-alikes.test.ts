import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { ObjectExists } from "../../../shared/storage/object-store.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { collect } from "../../support/bytes.ts";

/* What servers that only resemble S3 do, and MinIO does not. */

type Reply = [status: number, body?: string, headers?: Record<string, string>];

const failure = (status: number, code: string): Reply => [status, `<Error><Code>${code}</Code></Error>`];
const listing = (keys: string[], more = ""): Reply => [
  200,
  `<ListBucketResult><Name>b</Name>${keys.map((key) => `<Contents><Key>${key}</Key></Contents>`).join("")}${more}</ListBucketResult>`,
];
const TRUNCATED = "<IsTruncated>true</IsTruncated>";
const token = (text: string) => `${TRUNCATED}<NextContinuationToken>${text}</NextContinuationToken>`;

async function storeOn(answer: (request: IncomingMessage, query: URLSearchParams) => Reply) {
  const requests: IncomingMessage[] = [];
  const server = createServer(async (request, response) => {
    await request.toArray();
    requests.push(request);
    const [status, body, headers] = answer(request, new URL(request.url ?? "", "http://host").searchParams);
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const endpointUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const storage = storageFromSpec({ s3: { bucket: "b", credentialsSecret: "keys", endpointUrl } }, "storage");
  const store = await openStore(storage, async () => "key", { impatient: true });
  onTestFinished(() => {
    store.close();
    server.close();
  });
  const keys = async () => (await collect(store.list(""))).map(({ key }) => key);
  return { store, requests, keys };
}

it.each<[string, Reply | undefined]>([
  ["ignores", undefined],
  ["does not implement", failure(501, "NotImplemented")],
  ["rejects", failure(400, "InvalidArgument")],
])("a create-only write replaces nothing on a server that %s its condition", async (_, objection) => {
  let writes = 0;
  const { store, requests } = await storeOn(({ method, headers }) => {
    if (method === "HEAD") return [writes > 0 ? 200 : 404];
    if (objection && headers["if-none-match"]) return objection;
    writes++;
    return [200];
  });
  await store.put("manifest.json", Buffer.from("first"), { createOnly: true });
  await expect(store.put("manifest.json", Buffer.from("second"), { createOnly: true })).rejects.toThrow(ObjectExists);
  expect(writes).toBe(1);
  expect(requests.flatMap(({ rawHeaders }) => rawHeaders).join()).not.toMatch(
    /x-amz-(sdk-)?checksum|x-amz-trailer|aws-chunked/i,
  );
});

it("a listing goes on past empty pages", async () => {
  const pages: Record<string, Reply> = {
    "": listing([], token("1")),
    1: listing(["a"], token("2")),
    2: listing([], token("3")),
    3: listing(["b"]),
  };
  const { keys } = await storeOn((_, query) => pages[query.get("continuation-token") ?? ""]);
  expect(await keys()).toEqual(["a", "b"]);
});

it("a listing is whole on a server that knows only its first version", async () => {
  const pages: Record<string, Reply> = {
    "": listing(["a", "b"], TRUNCATED),
    b: listing(["c"], TRUNCATED),
    c: listing(["d"]),
  };
  const { keys } = await storeOn((_, query) => pages[query.get("marker") ?? ""]);
  expect(await keys()).toEqual(["a", "b", "c", "d"]);
});

it.each([
  [listing(["a"], token("same")), "repeats one page"],
  [listing([], TRUNCATED), "cut short"],
])("a listing that cannot go on fails, rather than loop or end early", async (reply, words) => {
  await expect((await storeOn(() => reply)).keys()).rejects.toThrow(words);
});

it("a range is right on a server that sends the whole object", async () => {
  const { store } = await storeOn(() => [200, "0123456789"]);
  expect(String(await store.get("key", { range: { offset: 3, length: 4 } }))).toBe("3456");
});

it("deleting needs neither batches nor a list of open uploads", async () => {
  const { store, requests } = await storeOn(({ method }) =>
    method === "DELETE" ? [204] : failure(501, "NotImplemented"),
  );
  await store.delete(["a", "b"]);
  await store.abortUploads("");
  expect(requests.map(({ method }) => method)).toEqual(["DELETE", "DELETE", "GET"]);
});

it("a throttled request is not sent again before the time that the server asks for", async () => {
  const { store, requests } = await storeOn(() => [429, "", { "retry-after": "60" }]);
  await expect(store.get("key")).rejects.toThrow("HTTP 429");
  expect(requests).toHaveLength(1);
});

it.each<[Reply, string, string]>([
  [failure(403, "InvalidObjectState"), "ObjectArchived", "archive tier"],
  [failure(403, "QuotaExceeded"), "StorageFull", "quota"],
  [failure(400, "ExpiredToken"), "CredentialsRefused", "expired"],
  [[301, "", { "x-amz-bucket-region": "eu-west-1" }], "InvalidStorage", 'in region "eu-west-1"'],
])("the reply %j is refused as %s", async (reply, reason, words) => {
  const { store } = await storeOn(() => reply);
  await expect(store.get("key")).rejects.toMatchObject({ reason, message: expect.stringContaining(words) });
});
