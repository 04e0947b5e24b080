import { execFileSync } from "node:child_process";
import type { IncomingMessage } from "node:http";
import type { ServerOptions } from "node:https";
import { join } from "node:path";
import { describe, expect, inject, it, onTestFinished, vi } from "vitest";
import { Refusal } from "../../../shared/errors.ts";
import { ObjectExists } from "../../../shared/storage/object-store.ts";
import { chunked, collect, digest, joined, MIB, noise } from "../../support/bytes.ts";
import { programs } from "../../support/programs.ts";
import { startFaultProxy } from "./fault-proxy.ts";
import { type Changes, newPlace } from "./places.ts";

const access = inject("servers");
const SMALL = noise(200_000);
const LARGE = noise(17 * MIB);
const QUICK_STALL = { stallMs: 2000, retryForMs: 60_000 };
const isCommit = ({ method, url = "" }: IncomingMessage) =>
  url.includes("comp=blocklist") || (method === "POST" && url.includes("uploadId="));
const isPiece = ({ url = "" }: IncomingMessage) => /partNumber=|blockid=/.test(url);

function selfSigned() {
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  const key = execFileSync(join(programs.serversBin, "openssl"), request.split(" "), {
    encoding: "utf8",
    stdio: "pipe",
  });
  return { key, cert: key.slice(key.indexOf("-----BEGIN CERTIFICATE-----")) };
}

describe.each(["s3", "azure"] as const)("the way to %s", (type) => {
  async function throughProxy(changes: Changes = {}, tls?: ServerOptions) {
    const place = await newPlace(type);
    const proxy = await startFaultProxy(access[type].endpointUrl, tls);
    onTestFinished(proxy.close);
    const open = (more: Changes = {}) => place.open({ endpointUrl: proxy.endpointUrl, ...changes, ...more });
    return { place, proxy, open, store: await open() };
  }

  it("retries every kind of request through errors, throttling and resets", async () => {
    const { proxy, store, place } = await throughProxy();
    const despite = async <T>(call: () => Promise<T>) => {
      proxy.inject([500, "reset", 503, 429]);
      const result = await call();
      expect(proxy.pending).toEqual([]);
      return result;
    };
    await despite(() => store.put("key", SMALL));
    expect(proxy.requests).toHaveLength(5);
    expect(digest(await despite(() => store.get("key")))).toBe(digest(SMALL));
    expect(await despite(() => collect(store.list("")))).toMatchObject([{ key: "key", size: SMALL.length }]);
    await despite(() => store.delete(["key"]));
    expect(await place.storedKeys()).toEqual([]);

    proxy.inject([503, "reset", "lose reply"], isPiece);
    await store.putStream("large", chunked(LARGE));
    proxy.inject(
      ["cut body", 500, "cut body"],
      ({ headers }) => !String(headers.range ?? headers["x-ms-range"]).startsWith("bytes=0-"),
    );
    expect(digest(await joined(await store.getStream("large")))).toBe(digest(LARGE));
    expect(proxy.pending).toEqual([]);
  });

  it("drops a connection that is cut or stalls, and tries again", async () => {
    const { proxy, store } = await throughProxy({ patience: QUICK_STALL });
    proxy.inject(["silence"]);
    await store.put("key", SMALL);
    proxy.inject(["cut body", "stall body"]);
    expect(digest(await store.get("key"))).toBe(digest(SMALL));
    proxy.inject(["cut body", "stall body"]);
    expect(await collect(store.list(""))).toMatchObject([{ key: "key", size: SMALL.length }]);
    expect(proxy.pending).toEqual([]);
  });

  it("tells its own create-only write from someone else's when the reply is lost", async () => {
    const { proxy, store, place } = await throughProxy();
    proxy.inject(["lose reply"]);
    await store.put("small", SMALL, { createOnly: true });
    proxy.inject(["lose reply"]);
    await expect(store.put("small", SMALL, { createOnly: true })).rejects.toThrow(ObjectExists);
    proxy.inject(["lose reply"], isCommit);
    await store.putStream("large", chunked(LARGE), { createOnly: true });
    expect(proxy.pending).toEqual([]);
    expect(digest(await store.get("large"))).toBe(digest(LARGE));
    expect(await place.countOpenUploads()).toBe(0);
  });

  it("leaves no open upload when the last step is refused", async () => {
    const { proxy, store, place } = await throughProxy();
    proxy.inject([403], isCommit);
    await expect(store.putStream("large", chunked(LARGE))).rejects.toMatchObject({ reason: "CredentialsRefused" });
    expect([await place.storedKeys(), await place.countOpenUploads()]).toEqual([[], 0]);
  });

  it("fails a stream whose object is replaced under it", async () => {
    const store = await (await newPlace(type)).open();
    await store.put("large", LARGE);
    const stream = await store.getStream("large");
    await store.put("large", noise(LARGE.length, 1));
    await expect(joined(stream)).rejects.toThrow("was replaced while it was being read");
  });

  it("gives up on a silent or absent server with a passing fault that names it", async () => {
    const { proxy, store } = await throughProxy({ patience: "impatient" });
    proxy.inject(["silence"]);
    await expect(store.get("key")).rejects.toThrow("no byte moved for 3 s");
    proxy.close();
    const error = await store.get("key").catch((thrown) => thrown);
    expect(error).not.toBeInstanceOf(Refusal);
    expect(error.message).toMatch(/^Cannot read \S+\/key at http:\/\/127.0.0.1.*ECONNREFUSED/);
  });

  it("stops a download when it is told to", async () => {
    const { proxy, store } = await throughProxy({ patience: { stallMs: 3_600_000, retryForMs: 0 } });
    await store.put("key", SMALL);
    const stop = new AbortController();
    proxy.inject(["stall body"]);
    const reading = store.get("key", { signal: stop.signal });
    await vi.waitFor(() => expect(proxy.requests[1]?.socket.bytesWritten).toBeGreaterThan(SMALL.length / 2), 60_000);
    stop.abort(new Error("stopped"));
    await expect(reading).rejects.toThrow("stopped");
  });

  it("refuses an untrusted certificate, unless a CA bundle vouches for it or verifyTLS is off", async () => {
    const tls = selfSigned();
    const { store, open, proxy } = await throughProxy({}, tls);
    const untrusted = { reason: "CertificateUntrusted", message: expect.stringMatching(/caBundle.*verifyTLS/) };
    await expect(store.put("key", SMALL)).rejects.toMatchObject(untrusted);
    await expect((await open({ secret: { "ca.crt": selfSigned().cert } })).get("key")).rejects.toMatchObject(untrusted);
    await expect(open({ secret: { "ca.crt": "junk" } })).rejects.toMatchObject({ reason: "InvalidSecret" });
    expect(proxy.requests).toEqual([]);

    await (await open({ secret: { "ca.crt": tls.cert } })).put("key", LARGE);
    const unverified = await open({ verifyTLS: false, endpointUrl: proxy.endpointUrl.replace("https://", "") });
    expect(digest(await unverified.get("key"))).toBe(digest(LARGE));
  });

  it("says so when a plain HTTP server is addressed without its scheme", async () => {
    const store = await (await newPlace(type)).open({ endpointUrl: access[type].endpointUrl.replace("http://", "") });
    await expect(store.get("key")).rejects.toThrow("start endpointUrl with http://");
  });

  it("refuses bad credentials and a missing bucket, and names what to mend", async () => {
    const place = await newPlace(type);
    const wrong = btoa("not the right key");
    const cases = [
      [
        { secret: { AWS_SECRET_ACCESS_KEY: wrong, AZURE_STORAGE_ACCOUNT_KEY: wrong } },
        "CredentialsRefused",
        'Secret "keys"',
      ],
      [
        { secret: { AWS_ACCESS_KEY_ID: "nobody", AZURE_STORAGE_ACCOUNT_NAME: "nobody" } },
        "CredentialsRefused",
        'Secret "keys"',
      ],
      [{ bucket: "no-such-bucket" }, "BucketMissing", '"no-such-bucket" does not exist'],
    ] as const;
    for (const [changes, reason, words] of cases) {
      const store = await place.open(changes);
      const refusal = { reason, message: expect.stringContaining(words) };
      await expect(store.get("key")).rejects.toMatchObject(refusal);
      await expect(store.put("key", LARGE)).rejects.toMatchObject(refusal);
      await expect(store.putStream("key", chunked(LARGE))).rejects.toMatchObject(refusal);
      await expect(collect(store.list(""))).rejects.toMatchObject(refusal);
      await expect(store.delete(["key"])).rejects.toMatchObject(refusal);
    }
  });
});

it("takes neither credentials nor settings from AWS_* variables", async () => {
  const place = await newPlace("s3");
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("AWS_ACCESS_KEY_ID", access.s3.accessKeyId);
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", access.s3.secretAccessKey);
  vi.stubEnv("AWS_SESSION_TOKEN", "stale");
  vi.stubEnv("AWS_USE_FIPS_ENDPOINT", "true");
  vi.stubEnv("AWS_USE_DUALSTACK_ENDPOINT", "true");
  await expect(place.open({ secret: { AWS_SECRET_ACCESS_KEY: " \n" } })).rejects.toThrow(
    'Key "AWS_SECRET_ACCESS_KEY" of Secret "keys" is empty',
  );
  await (await place.open()).put("key", SMALL);
  expect(await place.storedKeys()).toEqual(["key"]);
});
