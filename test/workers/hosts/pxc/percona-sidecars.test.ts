import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { Secret } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { actionsFor } from "../../../../workers/agent/actions/actions.ts";
import { runAgent } from "../../../../workers/agent/run-agent.ts";
import { proxyProblems } from "../../../../workers/hosts/pxc/cluster/spec-rules.ts";
import { pmmPart } from "../../../../workers/hosts/pxc/pods/pmm.ts";
import { proxyParts, proxyStatefulSet } from "../../../../workers/hosts/pxc/proxies/proxy-objects.ts";
import { proxysql } from "../../../../workers/hosts/pxc/proxies/proxysql.ts";
import { issueAuthority } from "../../../../workers/hosts/pxc/tls/issue.ts";

const clusterWith = (spec: object) => ({ metadata: { name: "db", namespace: "shop" }, spec }) as PxcCluster;
const asJson = (value: unknown) => JSON.parse(JSON.stringify(value));

describe("ProxySQL's pod", () => {
  /** What build/proxysql-init-entrypoint.sh of Percona's operator 1.19.0 installs, of the programs. */
  const INSTALLED = [
    "proxysql-entrypoint.sh",
    "peer-list",
    "proxysql_add_pxc_nodes.sh",
    "proxysql_add_proxysql_nodes.sh",
  ];
  const ENABLED = { enabled: true, image: "percona/proxysql2:2.7.3-1.2" };
  const podOf = (spec: object = {}, own: object = {}) => {
    const cluster = clusterWith({ ...spec, proxysql: { ...ENABLED, ...own } });
    const parts = proxyParts(cluster, proxysql, { services: [], secrets: {} });
    return asJson(proxyStatefulSet(cluster, proxysql, 2, parts, undefined)).spec.template.spec;
  };
  const mountsOf = (container: { volumeMounts: { name: string; mountPath: string }[] }) =>
    Object.fromEntries(container.volumeMounts.map(({ name, mountPath }) => [mountPath, name]));

  test("runs only programs that the operator's image has put on a volume, since ProxySQL's has no peer-list", () => {
    const { initContainers, containers } = podOf();
    const [init] = initContainers;
    expect(init).toMatchObject({
      image: "percona/percona-xtradb-cluster-operator:1.19.0",
      command: ["/proxysql-init-entrypoint.sh"],
    });
    const programs = new Set<string>();
    for (const container of containers) {
      expect(mountsOf(container)).toMatchObject(mountsOf(init));
      const paths = [...container.command, ...container.args].join(" ").match(/\/[^ ]+/g) ?? [];
      for (const path of paths) if (!path.endsWith(".cnf")) programs.add(path);
    }
    expect(Object.keys(mountsOf(init))).toEqual(["/opt/percona"]);
    expect([...programs]).toEqual(INSTALLED.map((name) => `/opt/percona/${name}`));
  });

  test("leaves the configuration that its entrypoint rewrites writable, and has certificates only with TLS", () => {
    const underEtc = (pod: ReturnType<typeof podOf>) =>
      Object.keys(mountsOf(pod.containers[0])).filter((path) => path.startsWith("/etc"));
    const certificates = ["/etc/proxysql/ssl", "/etc/proxysql/ssl-internal"];
    expect(underEtc(podOf({}, { configuration: "datadir=x" }))).toEqual([...certificates, "/etc/proxysql/custom"]);
    expect(underEtc(podOf({ tls: { enabled: false }, unsafeFlags: { tls: true } }))).toEqual([]);
  });

  test("takes the scripts from a mirror, and refuses those of an older release", () => {
    const image = "mirror.example:1/operator:1.20.1";
    expect(podOf({ initContainer: { image } }).initContainers[0].image).toBe(image);
    const problemsWith = (initImage: string) => proxyProblems(clusterWith({ initImage, proxysql: ENABLED }));
    expect(problemsWith(image)).toEqual([]);
    expect(problemsWith("percona/percona-xtradb-cluster-operator:1.16.1")[0]?.message).toContain("spec.initImage");
  });
});

describe("a member's PMM client", () => {
  const PASSWORD = 'the "monitor\'s" $& \\ pässword';
  /** As the real one: `add mysql` knows no other source of a password, and sends its flags to `--server-url`. */
  const PMM_ADMIN = `#!${process.execPath}
const args = process.argv.slice(2);
require("node:fs").writeFileSync(__filename + ".saw", JSON.stringify([args, process.env]));
const flags = Object.fromEntries(args.map((arg) => arg.slice(2).split("=")));
fetch(flags["server-url"] + "v1/management/services", { method: "POST", body: JSON.stringify({ mysql: flags }) })
  .then(async (reply) => { console.log(await reply.text()); process.exit(reply.ok ? 0 : 1); });
`;

  /** Runs the agent with the sidecar's variables, before a server that answers with `status`. */
  async function register(key: string, status = 200) {
    const requests: object[] = [];
    const server = createServer(await issueAuthority("pmm", 60_000, Date.now()), async (request, response) => {
      requests.push({ url: request.url, auth: request.headers.authorization, ...JSON.parse(await text(request)) });
      response.writeHead(status).end("the server's words");
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const folder = mkdtempSync(join(tmpdir(), "pmm-"));
    onTestFinished(() => {
      server.close();
      vi.unstubAllEnvs();
      rmSync(folder, { recursive: true });
    });
    writeFileSync(join(folder, "pmm-admin"), PMM_ADMIN, { mode: 0o755 });

    const values: Record<string, string> = { [key]: "the-servers-secret", monitor: PASSWORD };
    const secret = (name: string) => ({ metadata: { name, uid: name }, data: values }) as Secret;
    const serverHost = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    const pmm = { enabled: true, image: "pmm", serverHost, pxcParams: " --environment=prod " };
    const [sidecar] = asJson(
      pmmPart(clusterWith({ pmm }), "pxc", { users: secret("a"), internal: secret("b") }).sidecars,
    );
    for (const { name, value, valueFrom } of sidecar.env)
      vi.stubEnv(name, value?.replace("$(POD_NAME)", "db-pxc-0") ?? values[valueFrom.secretKeyRef?.key]);
    vi.stubEnv("PATH", [folder, process.env.PATH].join(delimiter));
    expect(process.env.PMM_AGENT_PRERUN_SCRIPT).toMatch(/^pmm-admin status --wait=10s; [^;$]*agent\.mjs$/);

    const lines: string[] = [];
    const code = await runAgent(
      actionsFor(undefined),
      process.env,
      async (line) => void lines.push(line),
      new AbortController().signal,
    );
    return { code, requests, said: lines.join(), saw: readFileSync(join(folder, "pmm-admin.saw"), "utf8") };
  }

  test.each([
    ["pmmservertoken", "Bearer the-servers-secret"],
    ["pmmserver", `Basic ${btoa("admin:the-servers-secret")}`],
  ])("gives the server the password under %s, and pmm-admin never sees it", async (key, auth) => {
    const { code, requests, saw } = await register(key);
    const mysql = { username: "monitor", password: PASSWORD, "service-name": "shop-db-pxc-0", environment: "prod" };
    expect([code, requests]).toMatchObject([0, [{ url: "/v1/management/services", auth, mysql }]]);
    expect(saw).not.toContain("pässword");
    expect(JSON.parse(saw)[0].join()).not.toContain("the-servers-secret");
  });

  test("fails with the server's words", async () => {
    expect(await register("pmmserverkey", 401)).toMatchObject({
      code: 1,
      said: expect.stringContaining("server's words"),
    });
  });
});
