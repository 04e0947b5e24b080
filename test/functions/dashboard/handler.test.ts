import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { afterAll, expect, test } from "vitest";
import { dashboardHandler } from "../../../functions/dashboard/handler.ts";

const folder = mkdtempSync(join(tmpdir(), "refloat-dashboard-"));
writeFileSync(join(folder, "index.html"), "the page");
writeFileSync(join(folder, "other.txt"), "not an asset");
afterAll(() => rmSync(folder, { recursive: true }));

const handler = dashboardHandler(folder);
const ask = (path: string, init?: RequestInit) => handler(new Request(`http://127.0.0.1${path}`, init));

test("the page comes with a policy against inline script, compressed if asked, and not again while unchanged", async () => {
  const plain = await ask("/?from=bookmark");
  expect(await plain?.text()).toBe("the page");
  expect(plain?.headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'self';/);
  const gzipped = await ask("/", { headers: { "accept-encoding": "br, gzip" } });
  expect(String(gunzipSync((await gzipped?.arrayBuffer()) ?? ""))).toBe("the page");
  const again = (etag: string) => ask("/", { headers: { "if-none-match": etag } })?.then(({ status }) => status);
  expect([await again(plain?.headers.get("etag") ?? ""), await again('"older"')]).toEqual([304, 200]);
});

test("any other path or method is left to the next handler", () => {
  for (const path of ["/api/v1/databases", "/other.txt", "/assets/other.txt", "/assets/..%2fother.txt"])
    expect(ask(path)).toBeUndefined();
  expect(ask("/", { method: "POST" })).toBeUndefined();
});
