import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import type { Connection } from "mysql2/promise";
import { connectMysql } from "../../../infra/connect/database-connection.ts";
import { findLogin, requireDatabase } from "../../../infra/connect/database-login.ts";
import { poll } from "../../../infra/stack/poll.ts";
import { azureConnectionString, provideStorages } from "../../../infra/stack/storages.ts";
import { type NewOperation, newBackup, newDrill, newRestore } from "../../../shared/api/new-operations.ts";
import type { TargetRequest } from "../../../shared/api/requests.ts";
import type { Database } from "../../../shared/database/database.ts";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { readCoverage } from "../../../shared/database/history/coverage.ts";
import { listRecords, placesOf, withHistory } from "../../../shared/database/history/load-history.ts";
import { planPoint } from "../../../shared/database/history/plan.ts";
import { replayTarget } from "../../../shared/database/history/point-plan.ts";
import { readHistory } from "../../../shared/database/history/timeline.ts";
import { getDatabase, namedDatabase } from "../../../shared/database/kinds.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { findBackup, listBackups, pointOf } from "../../../shared/database/operations/backups.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { isStored, safetyOf } from "../../../shared/database/operations/safety-backups.ts";
import { previewRetention } from "../../../shared/database/retention/preview.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { Kind, KubeClient, KubeObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { afterReset, readHead } from "../../../shared/repository/timeline.ts";
import { RELEASE } from "../../../shared/resources/annotations.ts";
import { namespaceKind, secretKind } from "../../../shared/resources/core.ts";
import { type Backup, backupKind } from "../../../shared/resources/operations/backup.ts";
import { drillKind } from "../../../shared/resources/operations/drill.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import { type Restore, restoreKind } from "../../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { readProtection } from "../../../shared/resources/policy/protection.ts";
import type { Retention } from "../../../shared/resources/policy/retention.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { withStore } from "../../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { mysqlEngine } from "../../../workers/agent/engines/mysql/mysql-engine.ts";
import { restoreInto } from "../../../workers/agent/restore/restore-into.ts";
import { archivesForTask } from "../../../workers/hosts/task-input.ts";
import { volumeFolder } from "../../../workers/platform/local/layout.ts";
import { query } from "../checks/copies.ts";
import type { Rig } from "../rig/rig.ts";
import type { ArchiveName, Point, Scene, Standing } from "./scene.ts";

const NAME = "db";
const TABLE =
  "CREATE DATABASE IF NOT EXISTS shop; CREATE TABLE IF NOT EXISTS shop.notes (note VARCHAR(40) PRIMARY KEY)";
/** Sequences overlap their waits, so a slow poll costs little time and spares the processor. */
const WAIT = { timeoutMs: 240_000, intervalMs: 800 };
const WAKE_EVERY_MS = 4000;
/** Status follows a change in a bucket within ten seconds, on a machine that is not busy. */
const STATUS_PATIENCE_MS = 60_000;

/** A MySQL with two buckets, which a person works on as the command line does. */
export async function openRealScene(rig: Rig, bucket: string): Promise<Scene & { close(): Promise<void> }> {
  const { platform, hosts, access, home } = rig;
  const kube = rememberingCredentials(rig.kube);
  const storages = {
    s3: { type: "s3", s3: { bucket, endpointUrl: access.s3.endpointUrl, credentialsSecret: "s3-credentials" } },
    azure: {
      type: "azure",
      azure: { container: bucket, endpointUrl: access.azure.endpointUrl, credentialsSecret: "azure-credentials" },
    },
  };
  const namespaces: string[] = [];
  const keys: Record<string, string> = {};
  let namespace = "";
  let pitr: { enabled: boolean; storageName?: ArchiveName; timeBetweenUploads: number } = {
    enabled: false,
    timeBetweenUploads: 2,
  };
  let retention: Retention | undefined;
  let count = 0;
  let wokenAt = 0;

  const id = (name = NAME) => ({ namespace, name });
  const cluster = async (name = NAME) => (await getDatabase(kube, namedDatabase(id(name)))) as Database;
  const backups = () => listBackups(kube, namedDatabase(id()));
  const folderOf = ({ status }: Backup) => status?.destination?.split("/").at(-1);
  const inBucket = <T>(name: ArchiveName, use: (store: ObjectStore) => Promise<T>) =>
    withStore(storageFromSpec(storages[name], name), secretReader(kube, namespace), {}, use);

  async function sql<T = string[]>(text: string, name = NAME) {
    const signIn = async (): Promise<Connection> =>
      connectMysql(await findLogin(kube, hosts, await requireDatabase(kube, id(name))));
    const connection = await poll(`${name} to answer`, signIn, WAIT);
    return query<T>(connection, text).finally(() => connection.destroy());
  }

  async function applyPolicy() {
    const key = Object.keys(keys).at(-1);
    if (key) await kube.apply(secretKind, { metadata: id("keys"), stringData: keys });
    // Without a schedule or an archive, no database counts as protected.
    const schedules = [{ name: "yearly", schedule: "0 0 29 2 *", storageName: "s3" }];
    const encryption = key && { secretName: "keys", key };
    const spec = { targetRef: { kind: pxcClusterKind.kind, name: NAME }, schedules, retention, encryption };
    await kube.apply(backupPolicyKind, { metadata: id(), spec });
  }

  async function enterNamespace() {
    namespace = `${bucket}-${namespaces.length + 1}`;
    namespaces.push(namespace);
    await kube.create(namespaceKind, { metadata: { name: namespace } });
    await provideStorages(kube, access, namespace, bucket);
    await applyPolicy();
  }

  const isInState = (state: string, name = NAME) =>
    poll(
      `${name} to be ${state}`,
      async () => {
        const { status } = await cluster(name);
        return status.state === state && status.current;
      },
      WAIT,
    );

  async function createCluster(name = NAME, archive: object = pitr) {
    const volumeSpec = { persistentVolumeClaim: { resources: { requests: { storage: "2G" } } } };
    const pxc = { size: 1, image: "percona/percona-xtradb-cluster:8.4", volumeSpec };
    await kube.create(pxcClusterKind, {
      metadata: id(name),
      spec: { allowUnsafeConfigurations: true, pxc, backup: { storages, pitr: archive } },
    });
    await isInState("ready", name);
  }

  async function pause(name = NAME) {
    await kube.patch(pxcClusterKind, id(name), { spec: { pause: true } });
    await isInState("paused", name);
  }

  async function deleteCluster(at: ObjectName, keepVolume: boolean) {
    await kube.delete(pxcClusterKind, at);
    await poll(
      "its processes to end",
      async () => (await platform.archivers.remove(at)) && hosts.pxc.release(at),
      WAIT,
    );
    if (!keepVolume) rmSync(volumeFolder(home.root, "mysql", at), { recursive: true, force: true });
  }

  async function run({ kind, object }: NewOperation) {
    await kube.create(kind, object);
    const ended = async () => {
      const found = (await kube.get(kind, id(object.metadata.name))) as Backup & Restore;
      return hasEnded(found) && found;
    };
    return poll(`${kind.kind} ${object.metadata.name} to end`, ended, WAIT);
  }

  async function backUp(database = NAME) {
    const backup = await run(
      newBackup({ namespace, database, name: `backup-${++count}`, storage: "s3" }, await cluster(database)),
    );
    if (backup.status?.state !== "Succeeded") throw new Error(`The backup failed: ${backup.status?.error}`);
    return folderOf(backup) as string;
  }

  async function plan(point: Point, from = NAME) {
    const wanted = point.type === "backup" ? point.id : undefined;
    const backupName =
      wanted && ((await backups()).find((backup) => folderOf(backup) === wanted)?.metadata.name ?? wanted);
    const timeline = point.type === "latest" ? point.timeline : undefined;
    return planPoint(kube, await cluster(from), point, { backupName, timeline, into: await cluster() });
  }

  async function restore(point: Point, from = NAME) {
    const { backup, pitr: target, timeline, plannedOn } = await plan(point, from);
    const request = { namespace, database: NAME, name: `restore-${++count}`, backup: backup.name, timeline, plannedOn };
    const ended = await run(newRestore({ ...request, target: target as TargetRequest }, await cluster()));
    const { failure, warning } = readProgress(ended) ?? {};
    if (failure) throw new Refusal(failure.reason, failure.message);
    if (warning) throw new Error(warning);
    const safety = (await backups()).find((one) => safetyOf(one)?.owner === ended.metadata.uid);
    if (safety && !isStored(safety)) throw new Error(`The safety backup is not stored: ${safety.status?.error}`);
    return safety && folderOf(safety);
  }

  /** Returns once the archive holds all that was committed before `time`. */
  async function archived(time = Date.now()) {
    if (!pitr.enabled) return;
    const [[server = "", executed = ""] = []] = await sql("SELECT @@server_uuid, @@global.gtid_executed");
    await inBucket(pitr.storageName as ArchiveName, async (store) => {
      const isThere = async () => {
        let [timeline, head] = [server, await readHead(store, server)];
        for (; head?.rewritten; head = await readHead(store, timeline)) timeline = afterReset(timeline);
        return head?.position.contains(GtidSet.parse(executed)) && Date.parse(head.completeUntil ?? "") >= time;
      };
      await poll(`the archive to reach ${executed}`, isThere, WAIT);
    });
  }

  async function pruned() {
    const isDone = async () => {
      const { items } = await previewRetention(kube, { kind: pxcClusterKind.kind, ...id() });
      const left = items.filter(({ keep, reason }) => !keep || reason === "BeingDeleted");
      // Binlogs go only on a backup's word, so with none that is whole they stay.
      return left.length === 0 || !items.some(({ reason }) => reason === "LastGood");
    };
    if (retention)
      await poll("retention to end", async () => (await isDone()) || wake(), { ...WAIT, intervalMs: 1500 });
  }

  /** The rig's idle looks are a minute apart. Any edit of a cluster brings one at once. */
  async function wake() {
    if (Date.now() - wokenAt < WAKE_EVERY_MS) return;
    wokenAt = Date.now();
    await kube.patch(pxcClusterKind, id(), { metadata: { labels: { looked: `${++count}` } } });
  }

  async function standing(): Promise<Standing | undefined> {
    const live = await cluster();
    const [protection, coverage] = [readProtection(live), readCoverage(live)];
    const expected = await withHistory(
      kube,
      await listRecords(kube, live),
      {},
      async ({ history }) => history.live?.id,
    );
    const isBehind =
      (await backups()).some(pointOf) && (coverage?.timeline !== expected || protection?.timeline !== expected);
    const hasAlarm = protection?.problems?.some(({ type }) => type === "TimelineChanged") ?? false;
    if (!protection || isBehind || hasAlarm !== Boolean(coverage?.alarm)) return undefined;
    return {
      isProtected: protection.status === "True",
      hasAlarm,
      timeline: protection.timeline,
      message: protection.message,
    };
  }

  await enterNamespace();
  await createCluster();

  return {
    async write(row, how) {
      const insert = `INSERT INTO shop.notes VALUES ('${row}')`;
      // A dump turns logging off, and then claims the GTIDs of the server that it was made on.
      const claim = how === "dump" ? `; SET GLOBAL gtid_purged = '+${randomUUID()}:1-3'` : "";
      const hasTable = (await sql("SELECT 1 FROM information_schema.tables WHERE table_name = 'notes'")).length > 0;
      await sql(`${hasTable ? "" : `${TABLE};`} SET sql_log_bin = ${Number(how === "logged")}; ${insert}${claim}`);
    },
    async rows() {
      const hasTable = (await sql("SELECT 1 FROM information_schema.tables WHERE table_name = 'notes'")).length > 0;
      return hasTable ? (await sql("SELECT note FROM shop.notes")).flat() : [];
    },
    async mark() {
      const at = Date.now() + 5;
      await poll("the moment to pass", () => Date.now() > at + 5, { intervalMs: 5 });
      await archived(at);
      return at;
    },
    backUp: () => backUp(),
    restore: (point) => restore(point),
    async restoreFromOther(rows) {
      const other = `other-${++count}`;
      await createCluster(other, {});
      await sql(`${TABLE}; INSERT INTO shop.notes VALUES ${rows.map((row) => `('${row}')`)}`, other);
      await backUp(other);
      await pause(other);
      return restore({ type: "backup" }, other);
    },
    async setArchive(name) {
      pitr = { ...pitr, enabled: name !== undefined, storageName: name ?? pitr.storageName };
      await kube.patch(pxcClusterKind, id(), { spec: { backup: { pitr } } });
      if (!name) await poll("the archiver to stop", () => platform.archivers.remove(id()), WAIT);
    },
    async setRetention(rules) {
      retention = rules;
      await applyPolicy();
    },
    async changeKey() {
      keys[`key-${++count}`] = randomBytes(32).toString("base64");
      await applyPolicy();
    },
    async resetGtids() {
      // Two resets within one second have the same first binlog, which only the archiver can tell apart.
      await sql("DO SLEEP(1); RESET BINARY LOGS AND GTIDS");
    },
    async loseVolume() {
      await pause();
      rmSync(join(volumeFolder(home.root, "mysql", id()), "data"), { recursive: true });
      await kube.patch(pxcClusterKind, id(), { spec: { pause: false } });
      await isInState("ready");
    },
    async recreate(keepVolume) {
      await deleteCluster(id(), keepVolume);
      await createCluster();
    },
    async importElsewhere() {
      const from = namespaces.slice();
      await deleteCluster(id(), false);
      await enterNamespace();
      await createCluster();
      const env = {
        KUBECONFIG: access.kubeconfig,
        AWS_ACCESS_KEY_ID: access.s3.accessKeyId,
        AWS_SECRET_ACCESS_KEY: access.s3.secretAccessKey,
        AWS_ENDPOINT_URL: access.s3.endpointUrl,
        AZURE_STORAGE_CONNECTION_STRING: azureConnectionString(access.azure),
      };
      for (const source of from) {
        for (const type of ["s3", "azure"]) {
          const args = ["import", `${type}://${bucket}`, "-n", namespace, "--cluster", `${source}/${NAME}`];
          const { failed, stderr } = await execa(process.execPath, [join(home.bin, "refloat"), ...args], {
            env,
            reject: false,
          });
          if (failed && !/holds no (usable )?backup/.test(stderr)) throw new Error(stderr);
        }
      }
    },
    async release() {
      const { timelines } = await readHistory(kube, await cluster());
      const ids = timelines.filter(({ current }) => !current).map((timeline) => timeline.id);
      await kube.patch(pxcClusterKind, id(), { metadata: { annotations: { [RELEASE]: ids.join() } } });
    },
    deletePartOf: (folder) =>
      inBucket("s3", async (store) => store.delete((await keysOf(store, `${folder}/part-`)).slice(0, 1))),
    async deleteSegment() {
      await inBucket(pitr.storageName ?? "s3", async (store) => {
        const timeOf = (key: string) => Number(/-(\d+)\.binlog/.exec(key)?.[1] ?? 0);
        const segments = (await keysOf(store, "timelines/")).filter(timeOf).sort((a, b) => timeOf(b) - timeOf(a));
        await store.delete(segments.slice(0, 1));
      });
    },

    mishaps: {
      async drill() {
        await run(newDrill({ namespace, database: NAME, name: `drill-${++count}` }, await cluster()));
      },
      async withoutSecret(name, meanwhile) {
        const { data } = (await kube.get(secretKind, id(name))) ?? {};
        await kube.delete(secretKind, id(name));
        await meanwhile().finally(() => kube.create(secretKind, { metadata: id(name), data }));
      },
      deleteBackups: () =>
        inBucket("s3", async (store) => store.delete((await keysOf(store)).filter((key) => key.includes("-full/")))),
    },

    async settle(agrees) {
      await archived();
      await pruned();
      const giveUpAt = Date.now() + STATUS_PATIENCE_MS;
      const settled = async () => {
        const found = await standing();
        if (found && ((await agrees(found)) || Date.now() > giveUpAt)) return found;
        await wake();
      };
      return poll("status to follow", settled, { ...WAIT, intervalMs: 1500 });
    },
    plan: (point) => plan(point),
    async preview(point) {
      const { backup, timeline } = await plan(point);
      const records = await listRecords(kube, await cluster());
      const object = await findBackup(kube, id(backup.name));
      const keyed = await readingKeys(kube, [object, records.database]);
      const { storage, folder } = locateBackup(object.status ?? {}, records.database, "status");
      const archives = await archivesForTask(kube, namespace, placesOf(records), keyed);
      const lineage = lineageOf(records.database, records.sources);
      const target = replayTarget(point);
      const dir = mkdtempSync(join(String(process.env.TMPDIR), "copy-"));
      try {
        const input = {
          dir,
          backup: { storage: { ...storage, ...keyed }, folder },
          pitr: target && { target, timeline, crossGaps: false, archives, lineage },
        };
        await restoreInto(input, {
          engine: mysqlEngine,
          readSecret: secretReader(kube, namespace),
          report() {},
          signal: new AbortController().signal,
        });
        // Rows are only ever added, so the cleanly closed table's file holds exactly those that a server would show.
        const table = join(dir, "shop/notes.ibd");
        return existsSync(table) ? [...new Set(readFileSync(table, "latin1").match(/row-[a-z]+-\d+-end/g))] : [];
      } finally {
        rmSync(dir, { recursive: true, force: true });
      }
    },

    async close() {
      for (const name of ["s3", "azure"] as const)
        await inBucket(name, async (store) => store.delete(await keysOf(store)));
      for (const at of namespaces) {
        await kube.delete(backupPolicyKind, { namespace: at, name: NAME });
        for (const { metadata } of await kube.list(pxcClusterKind, { namespace: at }))
          await deleteCluster(metadata, false);
        for (const kind of [restoreKind, drillKind, backupKind])
          for (const { metadata } of await kube.list<KubeObject>(kind, { namespace: at }))
            await kube.delete(kind, metadata);
      }
    },
  };
}

/** The storages' Secrets never change here, and each plan reads them several times. */
function rememberingCredentials(kube: KubeClient): KubeClient {
  const known = new Map<string, Promise<unknown>>();
  function get(kind: Kind, id: ObjectName) {
    if (kind !== secretKind || !id.name.endsWith("-credentials")) return kube.get(kind, id);
    const key = `${id.namespace}/${id.name}`;
    if (!known.has(key)) known.set(key, kube.get(kind, id));
    return known.get(key);
  }
  return new Proxy(kube, { get: (_, method) => (method === "get" ? get : Reflect.get(kube, method)) });
}

async function keysOf(store: ObjectStore, prefix = "") {
  const keys = [];
  for await (const { key } of store.list(prefix)) keys.push(key);
  return keys;
}
