import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { poll } from "../../../../infra/stack/poll.ts";
import { identityOf } from "../../../../shared/database/lookup.ts";
import type { Kind, KubeObject, Metadata } from "../../../../shared/kube/kube-client.ts";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import type { DatabaseIdentity } from "../../../../shared/repository/manifest-schema.ts";
import { writeHead } from "../../../../shared/repository/timeline.ts";
import { BACKUP_POINT } from "../../../../shared/resources/annotations.ts";
import { type Backup, pxcBackupKind } from "../../../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { mapAll } from "../../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { backup } from "../../../../workers/operations/backup/backup.ts";
import { retention } from "../../../../workers/protection/retention/retention.ts";
import type { Services } from "../../../../workers/runtime/run.ts";
import { putManifest } from "../../../support/manifests.ts";
import { startSandbox } from "../../../support/sandbox.ts";

export type Scene = Awaited<ReturnType<typeof startScene>>;
export type Place = "s3" | "azure";

const START = Date.parse("2026-03-01T00:00:00Z");
const minute = (count: number) => new Date(START + count * 60_000).toISOString();

export const fill = (store: ObjectStore, keys: string[]) =>
  mapAll(keys, { limit: 16 }, (key) => store.put(key, Buffer.from(key)));

export const numbered = (count: number, name: (n: number) => string) =>
  Array.from({ length: count }, (_, index) => name(index + 1));

/** A manifest as a backup at that transaction would leave it. Transaction N commits at minute N. */
export function commit(
  store: ObjectStore,
  folder: string,
  { owner = randomUUID() as string, database, timeline, at }: Stored & { owner?: string },
) {
  const point = { database, timeline, position: `0:1-${at}`, consistentAt: minute(at + 0.5) };
  const fields = { format: 1, owner, engine: "mariadb", version: "11.4", container: "tar", settings: {} } as const;
  return putManifest(store, folder, { ...fields, ...point, parts: [] }).then(() => point);
}

interface Stored {
  database: DatabaseIdentity;
  timeline: string;
  at: number;
}

/** Real storage and a real API server, with records in place of databases. The test runs the workflows by hand. */
export async function startScene() {
  const sandbox = await startSandbox();
  const { kube, namespace, storages, stores } = sandbox;
  const services = { kube, log: pino({ level: "silent" }) } as Services;
  const workflows = { backup: backup(services), retention: retention(services, { settings: { disabledKinds: [] } }) };
  const setStatus = <T extends KubeObject>(kind: Kind<T>, object: T, status: object) =>
    kube.replaceStatus(kind, { ...object, status });

  async function addCluster(name: string, place: Place, more: object = {}) {
    const spec = { backup: { storages, pitr: { enabled: true, storageName: place }, ...more } };
    const cluster = await sandbox.create(pxcClusterKind, name, spec);
    const own = { database: identityOf(cluster), timeline: randomUUID() as string };
    const segmentKey = (n: number) => {
      const [from, to] = [n - 1, n].map((size) => String(size).padStart(16, "0"));
      return `timelines/${own.timeline}/segments/${from}-${to}-${Date.parse(minute(n))}.binlog.zst`;
    };
    const folderAt = (at: number) => `${name}-${minute(at).slice(0, 19).replace("T", "-")}-full`;
    return {
      ...own,
      cluster,
      segmentKey,
      folderAt,
      async archive(count: number) {
        await fill(stores[place], numbered(count, segmentKey));
        const head = { database: own.database, position: GtidSet.parse(`0:1-${count}`), completeUntil: minute(count) };
        await writeHead(stores[place], own.timeline, head);
      },
      async addBackup(at: number, options: { kind?: Kind<Backup>; parts?: number; to?: Place } & Partial<Metadata>) {
        const { kind = pxcBackupKind, parts = 1, to = place, ...metadata } = options;
        const folder = folderAt(at);
        const created = await sandbox.create(kind, `${name}-at-${at}`, { pxcCluster: name, storageName: to }, metadata);
        await fill(
          stores[to],
          numbered(parts, (n) => `${folder}/part-${n}.zst`),
        );
        const point = await commit(stores[to], folder, { ...own, at, owner: created.metadata.uid });
        const annotations = { [BACKUP_POINT]: JSON.stringify(point) };
        const noted = await sandbox.patch(kind, created.metadata.name, { metadata: { annotations } });
        const { type, ...block } = storages[to];
        const status = { state: "Succeeded", destination: stores[to].url(folder), storageName: to, ...block };
        return { kind, name: created.metadata.name, folder, object: await setStatus(kind, noted, status) };
      },
    };
  }

  /** One run of a backup's workflow. */
  const runBackup = ({ kind, name }: { kind: Kind; name: string }) =>
    workflows.backup({ kind: kind.kind, namespace, name });

  return {
    ...sandbox,
    addCluster,
    setStatus,
    runBackup,
    /** One run of retention. True while it has more to do at once. */
    async runRetention(name: string, kind = pxcClusterKind.kind) {
      const { recheckMs = Number.POSITIVE_INFINITY } = await workflows.retention({ kind, namespace, name });
      return recheckMs < 1000;
    },
    finishDeletion: (target: { kind: Kind; name: string }) =>
      poll(`the deletion of ${target.name}`, async () => (await runBackup(target)).recheckMs === undefined),
  };
}
