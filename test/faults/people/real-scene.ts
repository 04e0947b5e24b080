import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import type { Connection } from "mysql2/promise";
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
import { getDatabase } from "../../../shared/database/kinds.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { otherSites } from "../../../shared/database/mirrors.ts";
import { findBackup, listBackups, pointOf } from "../../../shared/database/operations/backups.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { isStored, safetyOf } from "../../../shared/database/operations/safety-backups.ts";
import { previewRetention } from "../../../shared/database/retention/preview.ts";
import { listStoredBackups } from "../../../shared/database/stored-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { Kind, KubeClient, KubeObject, NewObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { neededIn } from "../../../shared/repository/backup-objects.ts";
import { findManifest } from "../../../shared/repository/manifest.ts";
import { afterReset, readHead } from "../../../shared/repository/timeline.ts";
import { RELEASE } from "../../../shared/resources/annotations.ts";
import { namespaceKind, secretKind } from "../../../shared/resources/core.ts";
import { type Backup, backupKind } from "../../../shared/resources/operations/backup.ts";
import { drillKind } from "../../../shared/resources/operations/drill.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import { type Restore, restoreKind } from "../../../shared/resources/operations/restore.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { readProtection } from "../../../shared/resources/policy/protection.ts";
import type { Retention } from "../../../shared/resources/policy/retention.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { withStore } from "../../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { restoreInto } from "../../../workers/agent/restore/restore-into.ts";
import { archivesForTask } from "../../../workers/hosts/task-input.ts";
import { volumeFolder } from "../../../workers/platform/local/layout.ts";
import { archiverOf, mirrorTaskOf } from "../../../workers/platform/platform.ts";
import { query } from "../engines/stock-server.ts";
import type { Archive, TestedEngine } from "../engines/tested-engine.ts";
import type { Rig } from "../rig/rig.ts";
import type { ArchiveName, Point, Scene, Standing } from "./scene.ts";

const NAME = "db";
const TABLE = "CREATE SCHEMA IF NOT EXISTS shop; CREATE TABLE IF NOT EXISTS shop.notes (note VARCHAR(40) PRIMARY KEY)";
const NOTES_IF_ANY = `${TABLE}; SELECT note FROM shop.notes`;
/** Sequences overlap their waits, so a slow poll costs little time and spares the processor. */
const WAIT = { timeoutMs: 240_000, intervalMs: 800 };
const WAKE_EVERY_MS = 4000;
/** Status follows a change in a bucket within ten seconds, on a machine that is not busy. */
const STATUS_PATIENCE_MS = 60_000;

/** A database with two buckets and a mirror, which a person works on as the command line does. */
export async function openRealScene(
  rig: Rig,
  bucket: string,
  engine: TestedEngine,
): Promise<Scene & { close(): Promise<void> }> {
  const { platform, hosts, access, home } = rig;
  const kube = rememberingCredentials(rig.kube);
  const storages = {
    s3: { type: "s3", s3: { bucket, endpointUrl: access.s3.endpointUrl, credentialsSecret: "s3-credentials" } },
    azure: {
      type: "azure",
      azure: { container: bucket, endpointUrl: access.azure.endpointUrl, credentialsSecret: "azure-credentials" },
    },
  };
  const far = {
    type: "azure",
    azure: { container: `${bucket}-far`, endpointUrl: access.azure.endpointUrl, credentialsSecret: "far-credentials" },
  };
  const namespaces: string[] = [];
  const keys: Record<string, string> = {};
  let namespace = "";
  let pitr: Archive & { storageName?: ArchiveName } = { enabled: false, seconds: 2 };
  let retention: Retention | undefined;
  let count = 0;
  let taken = 0;
  let wokenAt = 0;

  const id = (name = NAME) => ({ namespace, name });
  const { clusterKind } = engine;
  const ref = (name = NAME) => ({ kind: clusterKind.kind, ...id(name) });
  const specs = (name = NAME) => engine.specs(storages, name === NAME ? pitr : { enabled: false, seconds: 2 }, 18);
  const cluster = async (name = NAME) => (await getDatabase(kube, ref(name))) as Database;
  const backups = () => listBackups(kube, ref());
  const folderOf = ({ status }: Backup) => status?.destination?.split("/").at(-1);
  const inBucket = <T>(name: ArchiveName | "far", use: (store: ObjectStore) => Promise<T>) =>
    withStore(storageFromSpec({ ...storages, far }[name], name), secretReader(kube, namespace), {}, use);

  async function sql<T = string[]>(text: string, name = NAME) {
    const signIn = async (): Promise<Connection> =>
      engine.signIn(await findLogin(kube, hosts, await requireDatabase(kube, ref(name))));
    const connection = await poll(`${name} to answer`, signIn, WAIT);
    return query<T>(connection, text).finally(() => connection.destroy());
  }

  async function applyPolicy() {
    const key = Object.keys(keys).at(-1);
    if (key) await kube.apply(secretKind, { metadata: id("keys"), stringData: keys });
    // Without a schedule or an archive, no database counts as protected.
    const schedules = [{ name: "yearly", schedule: "0 0 29 2 *", storageName: "s3" }];
    const encryption = key && { secretName: "keys", key };
    const spec = {
      ...specs().policy,
      targetRef: { kind: clusterKind.kind, name: NAME },
      schedules,
      retention,
      encryption,
      mirrors: [
        { name: "far", storage: far, retention: retention && { keep: retention.keep, window: retention.window } },
      ],
    };
    await kube.apply(backupPolicyKind, { metadata: id(), spec });
  }

  async function enterNamespace() {
    namespace = `${bucket}-${namespaces.length + 1}`;
    namespaces.push(namespace);
    await kube.create(namespaceKind, { metadata: { name: namespace } });
    for (const name of [bucket, far.azure.container]) await provideStorages(kube, access, namespace, name);
    const { data } = (await kube.get(secretKind, id("azure-credentials"))) ?? {};
    await kube.create(secretKind, { metadata: id("far-credentials"), data });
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

  async function createCluster(name = NAME) {
    await kube.create(clusterKind, { metadata: id(name), spec: specs(name).cluster } as NewObject);
    const spec = { ...specs(name).policy, targetRef: { kind: clusterKind.kind, name } };
    if (name !== NAME) await kube.create(backupPolicyKind, { metadata: id(name), spec });
    await isInState("ready", name);
  }

  async function pause(name = NAME) {
    await kube.patch(clusterKind, id(name), { spec: engine.paused(true) });
    await isInState("paused", name);
  }

  async function deleteCluster(at: ObjectName, keepVolume: boolean) {
    await kube.delete(clusterKind, at);
    await poll(
      "its processes to end",
      async () =>
        (await platform.archivers.remove(archiverOf({ ...at, kind: clusterKind.kind }))) &&
        (await platform.archivers.remove(mirrorTaskOf({ ...at, kind: clusterKind.kind }))) &&
        engine.release(rig, at),
      WAIT,
    );
    if (!keepVolume) rmSync(volumeFolder(home.root, engine.family, at), { recursive: true, force: true });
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
    const type = ++taken % 4 === 0 ? "Full" : "Incremental";
    const backup = await run(
      newBackup({ namespace, database, name: `backup-${++count}`, storage: "s3", type }, await cluster(database)),
    );
    if (backup.status?.state !== "Succeeded") throw new Error(`The backup failed: ${backup.status?.error}`);
    return folderOf(backup) as string;
  }

  async function plan(point: Point, through: KubeClient, from = NAME) {
    const wanted = point.type === "backup" ? point.id : undefined;
    const backupName =
      wanted && ((await backups()).find((backup) => folderOf(backup) === wanted)?.metadata.name ?? wanted);
    const timeline = point.type === "latest" ? point.timeline : undefined;
    return planPoint(through, await cluster(from), point, { backupName, timeline, into: await cluster() });
  }

  async function restore(point: Point, from = NAME) {
    const { backup, pitr: target, timeline, plannedOn } = await plan(point, kube, from);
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
  async function archived(time = Date.now(), place?: "far") {
    if (!pitr.enabled) return;
    const { server, executed } = await engine.position(sql, id());
    await inBucket(place ?? (pitr.storageName as ArchiveName), async (store) => {
      const isThere = async () => {
        let [timeline, head] = [server, await readHead(store, server)];
        for (; head?.rewritten; head = await readHead(store, timeline)) timeline = afterReset(timeline);
        return head?.position.contains(executed) && Date.parse(head.completeUntil ?? "") >= time;
      };
      await poll(`the archive to reach ${executed}`, isThere, WAIT);
    });
  }

  async function pruned() {
    const isDone = async () => {
      const { items } = await previewRetention(kube, ref());
      const left = items.filter(({ keep, reason }) => !keep || reason === "BeingDeleted");
      // Segments go only on a backup's word, so with none that is whole they stay.
      return left.length === 0 || !items.some(({ reason }) => reason === "LastGood");
    };
    if (retention)
      await poll("retention to end", async () => (await isDone()) || wake(), { ...WAIT, intervalMs: 1500 });
  }

  /** The rig's idle looks are a minute apart. Any edit of a cluster brings one at once. */
  async function wake() {
    if (Date.now() - wokenAt < WAKE_EVERY_MS) return;
    wokenAt = Date.now();
    await kube.patch(clusterKind, id(), { metadata: { labels: { looked: `${++count}` } } });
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

  async function preview(point: Point, through: KubeClient) {
    const { backup, timeline } = await plan(point, through);
    const records = await listRecords(kube, await cluster());
    const object = await findBackup(kube, id(backup.name));
    const keyed = {
      ...(await readingKeys(kube, [object, records.database])),
      ...(await otherSites(through, [records.database])),
    };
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
        engine: engine.agent,
        readSecret: secretReader(through, namespace),
        report() {},
        signal: new AbortController().signal,
      });
      if (engine.family === "postgres") return (await engine.readFolder<string[]>(dir, NOTES_IF_ANY)).rows.flat();
      // Rows are only ever added, so the cleanly closed table's file holds exactly those that a server would show.
      const table = join(dir, "shop/notes.ibd");
      return existsSync(table) ? [...new Set(readFileSync(table, "latin1").match(/row-[a-z]+-\d+-end/g))] : [];
    } finally {
      rmSync(dir, { recursive: true, force: true });
    }
  }

  /** Returns once the mirror has all of the archive, and each backup that its retention keeps. */
  async function mirrored() {
    await archived(Date.now(), "far");
    const stored = await inBucket("s3", (store) => listStoredBackups(store, id()));
    const newest = stored.filter(({ manifest }) => !manifest.safety).slice(retention?.keep ? -retention.keep : 0);
    const wanted = [...newest, ...stored.filter(({ manifest }) => manifest.safety)];
    const hasAll = async () => {
      const held = await inBucket("far", (store) => listStoredBackups(store, id()));
      return wanted.every(({ folder }) => held.some((one) => one.folder === folder));
    };
    await poll("the mirror to have every backup", hasAll, WAIT);
  }

  await enterNamespace();
  await createCluster();

  return {
    async write(row, how) {
      const insert = `INSERT INTO shop.notes VALUES ('${row}')`;
      // A dump turns logging off, and then claims the GTIDs of the server that it was made on.
      const claim = how === "dump" ? `; SET GLOBAL gtid_purged = '+${randomUUID()}:1-3'` : "";
      const hasTable = (await sql("SELECT 1 FROM information_schema.tables WHERE table_name = 'notes'")).length > 0;
      await sql(`${hasTable ? "" : `${TABLE};`} ${how === "logged" ? "" : "SET sql_log_bin = 0;"} ${insert}${claim}`);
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
      await createCluster(other);
      await sql(`${TABLE}; INSERT INTO shop.notes VALUES ${rows.map((row) => `('${row}')`)}`, other);
      await backUp(other);
      await pause(other);
      return restore({ type: "backup" }, other);
    },
    async setArchive(name) {
      pitr = { ...pitr, enabled: name !== undefined, storageName: name ?? pitr.storageName };
      await kube.patch(clusterKind, id(), { spec: specs().cluster });
      await applyPolicy();
      if (!name) await poll("the archiver to stop", () => platform.archivers.remove(archiverOf(ref())), WAIT);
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
      rmSync(engine.dataFolder(volumeFolder(home.root, engine.family, id())), { recursive: true });
      await kube.patch(clusterKind, id(), { spec: engine.paused(false) });
      await isInState("ready");
    },
    async recreate(keepVolume) {
      await deleteCluster(id(), keepVolume);
      await createCluster();
    },
    async importElsewhere() {
      const from = namespaces.slice();
      await mirrored();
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
      await kube.patch(clusterKind, id(), { metadata: { annotations: { [RELEASE]: ids.join() } } });
    },
    async deletePartOf(folder) {
      await mirrored();
      return inBucket("s3", async (store) => {
        const [key] = await keysOf(store, `${folder}/pa`);
        if (!key) return [folder];
        await store.delete([key]);
        const needing = [folder];
        for (const other of await store.folders("")) {
          const manifest = await findManifest(store, other);
          if (manifest && neededIn(manifest, folder)(key.slice(folder.length + 1))) needing.push(other);
        }
        return needing;
      });
    },
    async deleteSegment() {
      await inBucket(pitr.storageName ?? "s3", async (store) => {
        const timeOf = (key: string) => Number(/-(\d+)\.(binlog|wal)/.exec(key)?.[1] ?? 0);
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
        inBucket("s3", async (store) =>
          store.delete((await keysOf(store)).filter((key) => /-(full|incr)\//.test(key))),
        ),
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
    plan: (point) => plan(point, withoutMirrors(kube)),
    preview: (point) => preview(point, withoutMirrors(kube)),
    mirror: {
      caughtUp: mirrored,
      plan: (point) => plan(point, withoutOwnStorages(kube)),
      preview: (point) => preview(point, withoutOwnStorages(kube)),
    },

    async close() {
      for (const name of ["s3", "azure", "far"] as const)
        await inBucket(name, async (store) => store.delete(await keysOf(store)));
      for (const at of namespaces) {
        for (const { metadata } of await kube.list(backupPolicyKind, { namespace: at }))
          await kube.delete(backupPolicyKind, metadata);
        for (const { metadata } of await kube.list(clusterKind, { namespace: at }))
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

/** Hides the policies' mirrors, so that they cannot make up for what the first site should have kept. */
function withoutMirrors(kube: KubeClient): KubeClient {
  const list: KubeClient["list"] = async (kind, options) =>
    (await kube.list(kind, options)).map((object) =>
      object.kind === backupPolicyKind.kind ? { ...object, spec: { ...object.spec, mirrors: undefined } } : object,
    );
  return new Proxy(kube, { get: (_, method) => (method === "list" ? list : Reflect.get(kube, method)) });
}

/** Hides the Secrets of the database's own storages. */
function withoutOwnStorages(kube: KubeClient): KubeClient {
  const get = async (kind: Kind, id: ObjectName) =>
    kind === secretKind && /^(s3|azure)-credentials$/.test(id.name) ? undefined : kube.get(kind, id);
  return new Proxy(kube, { get: (_, method) => (method === "get" ? get : Reflect.get(kube, method)) });
}

async function keysOf(store: ObjectStore, prefix = "") {
  const keys = [];
  for await (const { key } of store.list(prefix)) keys.push(key);
  return keys;
}
