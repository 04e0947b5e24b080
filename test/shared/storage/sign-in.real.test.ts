import { spawn } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import dns from "node:dns";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { HeadObjectCommand, S3Client } from "@aws-sdk/client-s3";
import {
  ContainerClient,
  ContainerSASPermissions,
  generateBlobSASQueryParameters,
  StorageSharedKeyCredential,
} from "@azure/storage-blob";
import { afterAll, afterEach, beforeAll, describe, expect, inject, it, onTestFinished, vi } from "vitest";
import { poll } from "../../../infra/stack/poll.ts";
import type { ReadSecret } from "../../../shared/kube/secret-ref.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { type StorageBlock, storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { chunked, collect, digest, MIB, noise } from "../../support/bytes.ts";
import { programs } from "../../support/programs.ts";
import { newPlace } from "./places.ts";

const LARGE = noise(9 * MIB);
const TEXT = Buffer.from("text");

afterEach(() => void vi.unstubAllEnvs());

async function listen(server: ReturnType<typeof createServer>) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function open(block: StorageBlock, secret: Record<string, string>, lendsIdentity = false) {
  const read: ReadSecret = async ({ secretKey }) => secret[secretKey];
  const store = await openStore(storageFromSpec(block, "storage"), Object.assign(read, { lendsIdentity }));
  onTestFinished(() => store.close());
  return store;
}

it.each(["s3", "azure"] as const)(
  "%s stores under a prefix with spaces, signs and any letters, as written",
  async (type) => {
    const place = await newPlace(type);
    const store = await place.open({ prefix: "/team a//c++/100%20 & <x>/día 日本?#/" });
    await store.put("one", TEXT, { createOnly: true });
    await store.putStream("two", chunked(LARGE));

    expect(await place.storedKeys()).toEqual(["one", "two"].map((key) => `team a/c++/100%20 & <x>/día 日本?#/${key}`));
    expect((await collect(store.list(""))).map(({ key }) => key)).toEqual(["one", "two"]);
    expect(await store.get("one")).toEqual(TEXT);
    await store.delete(["one", "two"]);
    expect(await place.storedKeys()).toEqual([]);
  },
);

describe("a MinIO with a region and a key service", () => {
  const folder = mkdtempSync(join(tmpdir(), "refloat-minio-"));
  const root = { AWS_ACCESS_KEY_ID: "root", AWS_SECRET_ACCESS_KEY: randomUUID() };
  const region = "eu-north-7";
  const s3 = { bucket: "backups", credentialsSecret: "keys", region, endpointUrl: "" };
  let stop: () => Promise<unknown>;
  const admin = () =>
    new S3Client({
      endpoint: s3.endpointUrl,
      region,
      credentials: { accessKeyId: "root", secretAccessKey: root.AWS_SECRET_ACCESS_KEY },
      forcePathStyle: true,
    });

  /** Temporary credentials from the server's own token service. */
  async function assumeRole() {
    const signer = await admin().config.signer({
      name: "sigv4",
      signingName: "sts",
      signingRegion: region,
      properties: {},
    });
    const url = new URL(s3.endpointUrl);
    const body = "Action=AssumeRole&Version=2011-06-15";
    const headers = { host: url.host, "content-type": "application/x-www-form-urlencoded" };
    const request = { method: "POST", protocol: "http:", hostname: url.hostname, path: "/", headers, body };
    const signed = await signer.sign(request, { signingService: "sts", signingRegion: region });
    const reply = await (await fetch(url, { method: "POST", headers: signed.headers, body })).text();
    const field = (name: string) => new RegExp(`<${name}>(.*)</${name}>`).exec(reply)?.[1] ?? expect.fail(reply);
    return {
      AccessKeyId: field("AccessKeyId"),
      SecretAccessKey: field("SecretAccessKey"),
      Token: field("SessionToken"),
    };
  }

  beforeAll(async () => {
    const probe = createServer();
    const address = await listen(probe);
    await once(probe.close(), "close");
    mkdirSync(join(folder, "data", "backups"), { recursive: true });
    const env = {
      HOME: folder,
      MINIO_ROOT_USER: "root",
      MINIO_ROOT_PASSWORD: root.AWS_SECRET_ACCESS_KEY,
      MINIO_SITE_REGION: region,
      MINIO_KMS_SECRET_KEY: `vault:${randomBytes(32).toString("base64")}`,
      MINIO_BROWSER: "off",
      MINIO_UPDATE: "off",
      MINIO_CALLHOME_ENABLE: "off",
    };
    const args = ["server", `--address=${address}`, join(folder, "data")];
    const server = spawn(join(programs.serversBin, "minio"), args, { env, stdio: "ignore" });
    stop = () => Promise.all([once(server, "exit"), server.kill("SIGKILL")]);
    s3.endpointUrl = `http://${address}`;
    await poll("MinIO to start", async () => (await fetch(`${s3.endpointUrl}/minio/health/cluster`)).ok);
  });

  afterAll(async () => {
    await stop?.();
    rmSync(folder, { recursive: true });
  });

  it.each(["", "us-west-2", "EU-NORTH-7"])("is followed to its region from %j", async (written) => {
    const key = randomUUID();
    await (await open({ s3: { ...s3, region: written } }, root)).put(key, TEXT, { createOnly: true });
    expect(await (await open({ s3: { ...s3, region: written } }, root)).get(key)).toEqual(TEXT);
  });

  it("is asked for the encryption, on small and large objects", async () => {
    const serverSideEncryption = { kmsKeyID: "vault" };
    const store = await open({ s3: { ...s3, serverSideEncryption } }, root);
    await store.put("small", TEXT);
    await store.putStream("large", chunked(LARGE), { createOnly: true });

    for (const Key of ["small", "large"]) {
      expect(await admin().send(new HeadObjectCommand({ Bucket: "backups", Key }))).toMatchObject({
        ServerSideEncryption: "aws:kms",
        SSEKMSKeyId: expect.stringContaining("vault"),
      });
    }
    expect(digest(await store.get("large"))).toBe(digest(LARGE));
  });

  it("takes a session token, and names the Secret without it", async () => {
    const { AccessKeyId, SecretAccessKey, Token } = await assumeRole();
    const secret = { AWS_ACCESS_KEY_ID: AccessKeyId, AWS_SECRET_ACCESS_KEY: SecretAccessKey };
    await (await open({ s3 }, { ...secret, AWS_SESSION_TOKEN: `${Token}\n` })).put("session", TEXT);
    await expect((await open({ s3 }, secret)).get("session")).rejects.toMatchObject({ reason: "CredentialsRefused" });
  });

  it("takes the pod's own identity in place of a Secret, but only where that is lent", async () => {
    const block = { s3: { ...s3, credentialsSecret: "" } };
    for (const name of Object.keys(process.env).filter((name) => /^AWS_(ACC|SEC|SES|PRO|WEB|CON)/.test(name)))
      vi.stubEnv(name, undefined);
    vi.stubEnv("HOME", folder);
    vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
    await expect((await open(block, {}, true)).get("own")).rejects.toThrow("the pod has no cloud identity");

    const credentials = JSON.stringify({ ...(await assumeRole()), Expiration: new Date(Date.now() + 900_000) });
    const identityAgent = createServer((_, response) => response.end(credentials));
    onTestFinished(() => void identityAgent.close());
    vi.stubEnv("AWS_CONTAINER_CREDENTIALS_FULL_URI", `http://${await listen(identityAgent)}/`);
    await expect(open(block, {})).rejects.toMatchObject({ reason: "IdentityNotLent" });
    await (await open(block, {}, true)).put("own", TEXT);
    expect(await (await open({ s3 }, root)).get("own")).toEqual(TEXT);
  });

  it("signs in with a workload's token, though the token service is not among the listed hosts", async () => {
    const { AccessKeyId, SecretAccessKey, Token } = await assumeRole();
    const fields = { AccessKeyId, SecretAccessKey, SessionToken: Token, Expiration: "2100-01-01T00:00:00Z" };
    const xml = Object.entries(fields).map(([name, value]) => `<${name}>${value}</${name}>`);
    const result = `<AssumeRoleWithWebIdentityResult><Credentials>${xml.join("")}</Credentials></AssumeRoleWithWebIdentityResult>`;
    const asked: string[] = [];
    const tokenService = createServer(async (request, response) => {
      asked.push(String(Buffer.concat(await request.toArray())));
      response.end(`<AssumeRoleWithWebIdentityResponse>${result}</AssumeRoleWithWebIdentityResponse>`);
    });
    onTestFinished(() => void tokenService.close());
    for (const name of Object.keys(process.env).filter((name) => name.startsWith("AWS_"))) vi.stubEnv(name, undefined);
    writeFileSync(join(folder, "token"), "the-pods-token");
    const env = {
      HOME: folder,
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_ENDPOINT_URL_STS: `http://${await listen(tokenService)}`,
      AWS_ROLE_ARN: "arn:aws:iam::111122223333:role/backups",
      AWS_WEB_IDENTITY_TOKEN_FILE: join(folder, "token"),
      REFLOAT_ENDPOINT_HOSTS: new URL(s3.endpointUrl).host,
    };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    // Should the SDK pass over the stand-in, it finds no other host.
    const lookup = vi.spyOn(dns, "lookup").mockImplementation((host) => expect.fail(`${host} was looked up`));
    onTestFinished(() => lookup.mockRestore());

    await (await open({ s3: { ...s3, credentialsSecret: "" } }, {}, true)).put("workload", TEXT);

    expect(asked).toEqual([expect.stringContaining("WebIdentityToken=the-pods-token")]);
    expect(await (await open({ s3 }, root)).get("workload")).toEqual(TEXT);
  });

  it("names a bucket that was written into the endpoint as the cause", async () => {
    const store = await open({ s3: { ...s3, endpointUrl: `${s3.endpointUrl}/backups/` } }, root);
    await expect(collect(store.list(""))).rejects.toThrow("endpointUrl has the path /backups");
  });
});

describe("an Azure SAS token", () => {
  const { endpointUrl, accountName, accountKey } = inject("servers").azure;
  const signer = new StorageSharedKeyCredential(accountName, accountKey);
  const containerName = randomUUID();
  const azure = { container: `${containerName}/db`, credentialsSecret: "keys", endpointUrl };
  const permissions = ContainerSASPermissions.parse("racwdl");
  const token = (lifeMs: number) =>
    String(
      generateBlobSASQueryParameters({ containerName, permissions, expiresOn: new Date(Date.now() + lifeMs) }, signer),
    );
  const openWith = (secret: object) => open({ azure }, { AZURE_STORAGE_ACCOUNT_NAME: accountName, ...secret });

  beforeAll(async () => void (await new ContainerClient(`${endpointUrl}/${containerName}`, signer).create()));

  it.each([
    ["alone", "AZURE_STORAGE_SAS_TOKEN", ""],
    ["after a question mark", "AZURE_STORAGE_SAS_TOKEN", "?"],
    ["in a whole URL", "AZURE_STORAGE_SAS_TOKEN", `${endpointUrl}/${containerName}?`],
    ["in the key's place", "AZURE_STORAGE_ACCOUNT_KEY", ""],
  ])("works %s", async (_, entry, front) => {
    const store = await openWith({ [entry]: `${front}${token(900_000)}\n` });
    await store.putStream("large", chunked(LARGE), { createOnly: true });
    expect(await collect(store.list(""))).toMatchObject([{ key: "large", size: LARGE.length }]);
    expect(digest(await store.get("large"))).toBe(digest(LARGE));
    await store.delete(["large"]);
  });

  it("is refused once expired, unsigned or absent, and is never quoted", async () => {
    const error = await (await openWith({ AZURE_STORAGE_SAS_TOKEN: token(-900_000) }))
      .get("key")
      .catch((thrown) => thrown);
    expect(error).toMatchObject({ reason: "CredentialsRefused", message: expect.not.stringContaining("sig=") });
    await expect(openWith({ AZURE_STORAGE_SAS_TOKEN: "sv=2020" })).rejects.toThrow("holds no signature");
    await expect(openWith({})).rejects.toThrow(/AZURE_STORAGE_ACCOUNT_KEY.*missing.*AZURE_STORAGE_SAS_TOKEN/);
  });
});
