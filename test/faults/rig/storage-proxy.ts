import { once } from "node:events";
import { Agent, createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

export interface StorageCall {
  method: string;
  /** The object's key, or the prefix of a listing. */
  key: string;
  isListing: boolean;
  query: URLSearchParams;
  authorization: string;
  size: number;
  /** The caller's own port, which tells its process. */
  port: number;
}

/** `at` is a share of the way through the body: the request's if it has one, else the reply's. */
export type Harm =
  | { type: "answer"; status: number; code: string }
  | { type: "reset" | "lose reply" }
  | { type: "stall" | "truncate" | "flip"; at: number };

/** Sees each request before the server does, and may hold it up. */
export type StorageRule = (call: StorageCall) => Harm | undefined | Promise<Harm | undefined>;

/** Stands in front of one bucket of the real server. The Host header passes unchanged, so signatures hold. */
export async function startStorageProxy(endpointUrl: string, bucket: string) {
  const { hostname, port, pathname } = new URL(endpointUrl);
  const agent = new Agent({ keepAlive: true, timeout: 3000 });
  const rules = new Set<StorageRule>();

  async function handle(incoming: IncomingMessage, response: ServerResponse) {
    const body = await buffer(incoming);
    const call = callOf(incoming, bucket, body.length);
    let harm: Harm | undefined;
    for (const rule of rules) harm ??= await rule(call);
    if (harm?.type === "reset") return void incoming.socket.resetAndDestroy();
    if (harm?.type === "answer") {
      const text = `<Error><Code>${harm.code}</Code><Message>The storage answered ${harm.code}</Message></Error>`;
      const headers = { "content-type": "application/xml", "x-ms-error-code": harm.code };
      return void response.writeHead(harm.status, headers).end(call.method === "HEAD" ? "" : text);
    }

    const { expect, "transfer-encoding": _, ...passed } = incoming.headers;
    const headers = body.length > 0 ? { ...passed, "content-length": body.length } : passed;
    const onward = request({ hostname, port, agent, path: incoming.url, method: call.method, headers });
    onward.on("error", () => response.destroy());
    response.on("close", () => response.writableFinished || onward.destroy());
    if (body.length > 0 && harm && "at" in harm && spoil(body, harm, onward)) return;
    const [reply] = (await once(onward.end(body), "response")) as [IncomingMessage];
    const answer = await buffer(reply);
    if (harm?.type === "lose reply") return void response.destroy();
    // Azurite has a code of its own for what Azure calls this.
    if (answer.includes("contentMD5 doesn't match")) reply.headers["x-ms-error-code"] = "Md5Mismatch";
    response.writeHead(reply.statusCode ?? 502, reply.headers);
    if (body.length === 0 && harm && "at" in harm && spoil(answer, harm, response)) return;
    response.end(answer);
  }

  const server = createServer((incoming, response) => handle(incoming, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    endpointUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}${pathname.replace(/\/$/, "")}`,
    rules,
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}

/** Returns whether the rest of the body is held back. */
function spoil(
  bytes: Buffer,
  { type, at }: Extract<Harm, { at: number }>,
  to: { write(bytes: Buffer, done: () => void): void; destroy(): void },
) {
  const bit = Math.floor(at * bytes.length * 8);
  if (type === "flip") {
    if (bytes.length > 0) bytes.writeUInt8(bytes.readUInt8(bit >> 3) ^ (1 << (bit % 8)), bit >> 3);
    return false;
  }
  if (bytes.length > 0) to.write(bytes.subarray(0, bit >> 3), () => type === "truncate" && to.destroy());
  else if (type === "truncate") to.destroy();
  return true;
}

function callOf(
  { method = "", url = "", headers, socket }: IncomingMessage,
  bucket: string,
  size: number,
): StorageCall {
  const { pathname, searchParams: query } = new URL(url, "http://storage");
  const key = decodeURIComponent(pathname.slice(pathname.indexOf(`/${bucket}`) + bucket.length + 2));
  const authorization = headers.authorization ?? query.get("sig") ?? "";
  const port = socket.remotePort ?? 0;
  return { method, key: key || (query.get("prefix") ?? ""), isListing: !key, query, authorization, size, port };
}
