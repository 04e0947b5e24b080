import { expect, test } from "vitest";
import { copySpec } from "../../../infra/cli/selftest/copy-spec.ts";
import { Redactor } from "../../../infra/cli/selftest/redactor.ts";
import { findRefuge } from "../../../infra/cli/selftest/refuge.ts";
import { addRows, differenceFrom } from "../../../infra/cli/selftest/rows.ts";
import { secretValues, smallConfiguration } from "../../../infra/cli/selftest/small-configuration.ts";
import { refuseFreedVolumes } from "../../../infra/cli/selftest/volumes.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";
import { eraseSelftest } from "../../../workers/agent/actions/erase-selftest.ts";
import { perconaOperator } from "../../../workers/hosts/pxc/beside/percona-lease.ts";

const FOLDER = "refloat-selftest-0123abcd";
const clusterWith = (spec: object) => ({ metadata: { namespace: "shop", name: "db" }, spec }) as PxcCluster;
const onClaim = { type: "filesystem", volume: { persistentVolumeClaim: { volumeName: "real-backups" } } };

test("the copy has the database's image, placement and storages, and nothing that is real or acts on the outside", () => {
  const kept = { image: "percona/pxc:8.4", nodeSelector: { pool: "db" }, podSecurityContext: { runAsUser: 7 } };
  const nodeAffinity = { preferredDuringSchedulingIgnoredDuringExecution: [] };
  const original = clusterWith({
    pause: true,
    secretsName: "real-users",
    sslSecretName: "real-ssl",
    tls: { enabled: true, issuerConf: { name: "real-issuer" } },
    users: [{ name: "app", passwordSecretRef: { name: "real-app" } }],
    upgradeOptions: { versionServiceEndpoint: "real-versions" },
    haproxy: { enabled: true, exposePrimary: { loadBalancerIP: "real-address" } },
    proxysql: { enabled: false },
    pmm: { enabled: true, serverHost: "real-pmm" },
    futureField: "real-future",
    pxc: {
      ...kept,
      size: 5,
      labels: { app: "real-clients" },
      priorityClassName: "real-priority",
      expose: { enabled: true, loadBalancerIP: "real-address" },
      replicationChannels: [{ sourcesList: [{ host: "real-source" }] }],
      extraPVCs: [{ claimName: "real-extra" }],
      sidecars: [{ name: "real-shipper" }],
      affinity: { advanced: { nodeAffinity, podAntiAffinity: { of: "real-members" } } },
      resources: { requests: { cpu: "50m" }, limits: { cpu: "8", memory: "64Gi" } },
      volumeSpec: {
        persistentVolumeClaim: {
          storageClassName: "fast",
          volumeName: "real-volume",
          dataSource: { name: "real-snapshot" },
          resources: { requests: { storage: "2Ti" } },
        },
      },
    },
    backup: {
      schedule: [{ name: "real-nightly" }],
      pitr: { enabled: true, storageName: "logs" },
      storages: {
        full: { type: "s3", s3: { bucket: "s3://backups/prod/", credentialsSecret: "keys" } },
        logs: { azure: { container: "binlogs", credentialsSecret: "account" } },
        other: { type: "s3", s3: { bucket: "real-other" } },
      },
    },
  });
  const { spec, archiveName, leftOut } = copySpec(original, { storageName: "full", folder: FOLDER, members: 2 });

  expect(JSON.stringify(spec)).not.toMatch(/real-|pause/);
  expect(spec.pxc).toMatchObject({
    ...kept,
    size: 2,
    affinity: { advanced: { nodeAffinity } },
    resources: { requests: { cpu: "50m", memory: "512Mi" }, limits: { cpu: "8", memory: "2Gi" } },
    volumeSpec: { persistentVolumeClaim: { storageClassName: "fast", resources: { requests: { storage: "4Gi" } } } },
  });
  expect([archiveName, spec.backup?.storages]).toEqual([
    "logs",
    {
      full: { type: "s3", s3: { bucket: `backups/prod/${FOLDER}`, credentialsSecret: "keys" } },
      logs: { azure: { container: `binlogs/${FOLDER}`, credentialsSecret: "account" } },
    },
  ]);
  expect(leftOut).toEqual(
    expect.arrayContaining(["pmm", "tls.issuerConf", "pxc.replicationChannels", "backup.schedule"]),
  );
  expect(leftOut).not.toContain("proxysql");
});

test("a backup to a claim gets a new claim, and binlogs go to any bucket that there is", () => {
  const copyOf = (storages: object) =>
    copySpec(clusterWith({ backup: { storages } }), { storageName: "disk", folder: FOLDER, members: 2 });
  expect(copyOf({ disk: onClaim }).archiveName).toBeUndefined();
  expect(copyOf({ disk: onClaim, far: { s3: { bucket: "far" } } }).archiveName).toBe("far");
  expect(JSON.stringify(copyOf({ disk: onClaim }).spec)).not.toContain("real-");
  expect(() => copyOf({ tape: onClaim })).toThrow(/"disk" was not found.*--storage to one of: tape/);
});

test("the copy's settings keep what changes behaviour, and neither reserve much nor name the real cluster", () => {
  const { text, dropped } = smallConfiguration(`[mysqld]
lower_case_table_names=1
loose-innodb-buffer-pool-size = 48G
wsrep_cluster_address=gcomm://db-pxc-0
wsrep_provider_options="gcache.size=20G; evs.suspect_timeout=PT9S"`);
  expect(text.split("\n").filter(Boolean)).toEqual([
    "[mysqld]",
    "lower_case_table_names=1",
    'wsrep_provider_options="gcache.size=32M; evs.suspect_timeout=PT9S"',
  ]);
  expect(dropped).toEqual(["innodb_buffer_pool_size", "wsrep_cluster_address"]);
});

test("a report hides secrets in each form that a server may quote them in", () => {
  const redactor = new Redactor();
  redactor.add(['p"ss/word\n', "on", ...secretValues("wsrep_sst_auth=donor:hunter22\nmax_connections=1234")]);
  const said = `p"ss/word p\\"ss/word p%22ss%2Fword ${btoa('p"ss/word')} hunter22 https://u:pw@host/x?sig=abc&a=1 on 1234`;
  expect(redactor.redact(said).replaceAll("[redacted]", "#")).toBe("# # # # # https://#@host/x?sig=#&a=1 on 1234");
});

test("rows are compared by their number and their content", async () => {
  const written: unknown[][] = [];
  const query = (_: string, [rows]: [number, string, Buffer][][]) =>
    written.push(...rows.map(([id, note, digest]) => [id, note, digest.toString("hex")]));
  await addRows({ query } as never, 0, 300);
  expect(differenceFrom(300, written)).toBeUndefined();
  expect(differenceFrom(301, written)).toBe("has 300 rows where 301 are right");
  expect(differenceFrom(299, written)).toBe("has 300 rows where 299 are right");
  expect(differenceFrom(300, written.with(6, [7, "spoilt", written[6][2]]))).toMatch(/row 7 is missing or not as/);
});

test.each(["", "prod", `${FOLDER}/..x`, `${FOLDER}-2`])("the eraser refuses the prefix %j", async (prefix) => {
  await expect(eraseSelftest({ storage: { prefix } as never }, {} as never)).rejects.toThrow("The data is kept");
});

/** An API server with an operator in namespace `percona`, and a release that serves `served`. */
function serverWith(watch: object, served: string, ageMs = 0) {
  const podOf = (variable: object) => ({ containers: [{ env: [{ name: "WATCH_NAMESPACE", ...variable }] }] });
  const renewTime = new Date(Date.now() - ageMs).toISOString();
  const objects: Record<string, object> = {
    Lease: { metadata: { namespace: "percona" }, spec: { holderIdentity: "operator_1", renewTime } },
    Pod: { spec: podOf(watch) },
    Deployment: {
      metadata: { namespace: "ops", labels: { "app.kubernetes.io/component": "worker" } },
      spec: { template: { spec: podOf({ value: served }) } },
    },
  };
  const get = async ({ kind }: { kind: string }) => objects[kind];
  return { get, list: async (kind: { kind: string }) => [await get(kind)] } as unknown as KubeClient;
}

test("the copy gets a namespace of its own just where Percona's operator would take it", async () => {
  const refuge = (...args: Parameters<typeof serverWith>) => findRefuge(serverWith(...args), clusterWith({}));
  expect(await refuge({ value: "bank,shop" }, "shop")).toMatchObject({ release: { namespace: "ops" } });
  expect(await refuge({ value: "shop" }, "")).toEqual({});
  expect(await refuge({ value: "bank" }, "shop")).toBeUndefined();
  expect(await refuge({ valueFrom: {} }, "shop")).toBeUndefined();
  expect(await refuge({}, "shop", 3_600_000)).toBeUndefined();
  await expect(refuge({}, "shop")).rejects.toThrow(/serves every namespace.*Set its WATCH_NAMESPACE/);
  await expect(refuge({ value: "shop" }, "bank")).rejects.toThrow("No release of Refloat serves namespace shop");
});

test("a release that serves every namespace leaves no selftest's namespace to the operator", async () => {
  const findOperator = perconaOperator(serverWith({ value: "shop" }, ""), ["percona"]);
  expect([await findOperator("shop"), await findOperator(FOLDER)]).toEqual(["shop", undefined]);
});

test("it does not begin while the copy could be given a volume that a lost claim has left", async () => {
  const used = "pvc-3e11fa47-71ca-11e1-9e33-c80aa9429562";
  const beside = (name: string, phase: string, spec = {}) =>
    refuseFreedVolumes({
      list: async () => [{ metadata: { name }, spec, status: { phase } }],
    } as unknown as KubeClient);
  await expect(beside(used, "Available")).rejects.toMatchObject({ reason: "VolumeAtRisk" });
  await expect(beside(used, "Available", { claimRef: { name: "datadir-db-pxc-0" } })).resolves.toBeUndefined();
  await expect(beside(used, "Released")).resolves.toBeUndefined();
  await expect(beside("local-pv-1", "Available")).resolves.toBeUndefined();
});
