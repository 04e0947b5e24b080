import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { guarded } from "../../shared/http/endpoint-guard.ts";
import { readEndpointHosts } from "../../shared/http/endpoint-hosts.ts";
import { readSettings } from "../../shared/settings.ts";
import { openStore } from "../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../shared/storage/storage-from-spec.ts";
import { askVersionService, versionUrl } from "../../workers/hosts/pxc/versions/version-service.ts";
import { agentPodSpec } from "../../workers/platform/kubernetes/agent-pod.ts";

/* Refused addresses meet only pure functions and an agent that has no socket. All traffic here is to this file's servers. */

afterEach(() => void vi.unstubAllEnvs());

const REFUSED = [
  ...["169.254.169.254", "169.254.0.1", "169.254.170.23", "100.100.100.200", "168.63.129.16", "192.0.0.192"],
  ...["fe80::1", "febf::1", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254"],
  ...["::ffff:169.254.169.254", "::ffff:a9fe:a9fe", "::a9fe:a9fe", "::ffff:0:a9fe:a9fe", "64:ff9b::a9fe:a9fe"],
];
const ALLOWED = ["127.0.0.1", "10.0.0.1", "169.253.255.255", "169.255.0.0", "::1", "fd00::1", "64:ff9b::a00:1"];
const inUrl = (address: string) => (address.includes(":") ? `[${address}]` : address);

describe("an address in a spec", () => {
  const storageAt = (endpointUrl: string) => storageFromSpec({ s3: { bucket: "b", endpointUrl } }, "at");
  const serviceAt = (versionServiceEndpoint: string) =>
    versionUrl({ spec: { upgradeOptions: { apply: "latest", versionServiceEndpoint } } } as never);
  const odd = ["2852039166", "0xa9fea9fe", "0251.0376.0251.0376", "169.254.43518", "169.254.169.254.", "①⑥⑨.254.0.1"];

  it.each([...REFUSED.map(inUrl), ...odd, "[FE80:0::1]:80"])("is refused by its field if it is %s", (host) => {
    expect(() => storageAt(`http://${host}`)).toThrow(/^at\.s3\.endpointUrl names .*link-local/);
    expect(() => storageAt(host)).toThrow("link-local");
    expect(() => serviceAt(`http://${host}/`)).toThrow(/versionServiceEndpoint names .*link-local/);
  });

  it.each(ALLOWED.map(inUrl))("may be %s", (host) => {
    expect(storageAt(`http://${host}`).endpointUrl).toBe(`http://${host}`);
    expect(serviceAt(`http://${host}`).hostname).toBe(host);
  });
});

describe("a connection", () => {
  /** What a socket would be given to connect to, or the refusal. */
  function attempt(host: string, { answers = ["10.0.0.1"], hosts = "", port = 443, all = true } = {}) {
    return new Promise<unknown>((resolve) => {
      const lookup = (_host, _options, answer) =>
        answer(null, all ? answers.map((address) => ({ address })) : answers[0]);
      const createConnection = (options) =>
        options.lookup(options.host, { all }, (error, found) => resolve(error ?? found));
      const rules = { hosts: readEndpointHosts({ REFLOAT_ENDPOINT_HOSTS: hosts }), bucket: "backups", lookup };
      guarded({ createConnection }, rules).createConnection({ host, port }, resolve);
    });
  }
  const refusal = (words: string) => ({ reason: "EndpointNotAllowed", message: expect.stringContaining(words) });

  it.each([...REFUSED, "fe80::1%eth0"])("is not made to %s, nor to a name that has it", async (address) => {
    const hosts = "s3.example.com,169.254.169.254";
    expect(await attempt(address, { hosts })).toMatchObject(refusal("link-local"));
    const named = refusal(`s3.example.com (${address})`);
    expect(await attempt("s3.example.com", { answers: ["10.0.0.1", address], hosts })).toMatchObject(named);
    expect(await attempt("s3.example.com", { answers: [address], all: false })).toMatchObject(named);
  });

  it.each([
    ["", "anywhere.example.org", true],
    ["s3.example.com", "s3.example.com", true],
    ["s3.example.com", "backups.s3.example.com", true],
    ["s3.example.com", "other.s3.example.com", false],
    ["s3.example.com", "s3.example.com.example.org", false],
    ["s3.example.com:9000", "s3.example.com", false],
    ["a.example.org, *.example.com:443", "s3.example.com", true],
    ["[fd00::1]", "fd00::1", true],
    ["s3.example.com", "10.0.0.1", false],
  ])("under the list %j, to %s: %s", async (hosts, host, isMade) => {
    const expected = isMade ? [{ address: "10.0.0.1" }] : refusal("REFLOAT_ENDPOINT_HOSTS");
    expect(await attempt(host, { hosts })).toMatchObject(expected);
  });
});

describe("the administrator's list", () => {
  async function serve(answer: RequestListener) {
    const seen = { host: "", connections: 0 };
    const server = createServer(answer).on("connection", () => seen.connections++);
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close().closeAllConnections());
    return Object.assign(seen, { host: `127.0.0.1:${(server.address() as AddressInfo).port}` });
  }
  async function read(type: string, host: string) {
    const block = { bucket: "b", container: "b", credentialsSecret: "keys", endpointUrl: `http://${host}/account` };
    const store = await openStore(storageFromSpec({ [type]: block }, "at"), async () => "name");
    return store.get("key").finally(() => store.close());
  }
  const clients = {
    s3: (host: string) => read("s3", host),
    azure: (host: string) => read("azure", host),
    "the version service": (host: string) => askVersionService(new URL(`http://${host}`)),
  };

  it.each(Object.entries(clients))("keeps %s from another host, also by a redirect", async (_, ask) => {
    const other = await serve((_, response) => response.end());
    const listed = await serve((_, response) => response.writeHead(307, { location: `http://${other.host}/` }).end());
    vi.stubEnv("REFLOAT_ENDPOINT_HOSTS", listed.host);

    await expect(ask(other.host)).rejects.toMatchObject({
      reason: "EndpointNotAllowed",
      message: expect.stringContaining(`The host ${other.host} is not allowed`),
    });
    await expect(ask(listed.host)).rejects.toThrow("307");
    expect([listed.connections, other.connections]).toEqual([1, 0]);
  });

  it("goes to tasks that have a storage, over the user's own value, and restarts no member", () => {
    vi.stubEnv("REFLOAT_ENDPOINT_HOSTS", "s3.example.com");
    const options = { image: "db", env: [{ name: "REFLOAT_ENDPOINT_HOSTS", value: "*.org" }] };
    const given = (input: object) =>
      agentPodSpec({ agent: { name: "a" }, container: "c", action: "a", input, env: [], mounts: [], options })
        .containers[0].env.filter(({ name }) => name === "REFLOAT_ENDPOINT_HOSTS")
        .map(({ value }) => value);
    const storage = storageFromSpec({ azure: { container: "b", credentialsSecret: "keys" } }, "at");
    expect([given({ archives: [{ storage }] }), given({ size: 3 })]).toEqual([["s3.example.com"], []]);
  });

  it.each(["https://s3.example.com", ",", "a b"])("stops the process if it is %j", (value) => {
    expect(() => readSettings({ REFLOAT_ENDPOINT_HOSTS: value })).toThrow(/^REFLOAT_ENDPOINT_HOSTS is .*HOST:PORT/);
  });
});
