import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

const FILES = new Map([
  ["/", { name: "index.html", type: "text/html; charset=utf-8" }],
  ["/assets/app.js", { name: "app.js", type: "text/javascript; charset=utf-8" }],
  ["/assets/app.css", { name: "app.css", type: "text/css; charset=utf-8" }],
  ["/assets/icon.svg", { name: "icon.svg", type: "image/svg+xml" }],
]);

/** Trusted Types with no policy: the browser itself refuses to turn any string into markup. */
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

interface Asset {
  plain: Buffer;
  gzipped: Buffer;
  etag: string;
}

/**
 * Answers for the dashboard's page and assets, and leaves any other request alone. They hold no data, so they need no
 * token. `folder` is where the build put them: beside the bundle that this code is part of.
 */
export function dashboardHandler(
  folder = join(import.meta.dirname, "dashboard"),
): (request: Request) => Promise<Response> | undefined {
  const loaded = new Map<string, Asset>();

  async function serve(request: Request, { name, type }: { name: string; type: string }): Promise<Response> {
    const asset = loaded.get(name) ?? (await load(join(folder, name)));
    loaded.set(name, asset);
    const headers = new Headers({
      "content-type": type,
      "cache-control": "no-cache",
      etag: asset.etag,
      vary: "accept-encoding",
      "content-security-policy": CONTENT_SECURITY_POLICY,
      "x-content-type-options": "nosniff",
      "referrer-policy": "same-origin",
    });
    if (request.headers.get("if-none-match") === asset.etag) return new Response(null, { status: 304, headers });
    const gzip = /\bgzip\b(?!;q=0(\.0*)?(,|$))/.test(request.headers.get("accept-encoding") ?? "");
    if (gzip) headers.set("content-encoding", "gzip");
    return new Response(request.method === "HEAD" ? null : gzip ? asset.gzipped : asset.plain, { headers });
  }

  return (request) => {
    const file = FILES.get(new URL(request.url).pathname);
    return file && ["GET", "HEAD"].includes(request.method) ? serve(request, file) : undefined;
  };
}

async function load(path: string): Promise<Asset> {
  const plain = await readFile(path);
  return { plain, gzipped: gzipSync(plain), etag: `W/"${createHash("sha256").update(plain).digest("base64url")}"` };
}
