import { findLogin, requireDatabase } from "../../../infra/connect/database-login.ts";
import { poll } from "../../../infra/stack/poll.ts";
import type { Family } from "../../../shared/database/database.ts";
import { readHead } from "../../../shared/repository/timeline.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { recordedPort } from "../../../workers/hosts/local/member-port.ts";
import { LEDGER } from "../checks/copies.ts";
import type { Row } from "../checks/rows.ts";
import { ENGINES } from "../engines/all.ts";
import { query } from "../engines/stock-server.ts";
import { openFarSite } from "../rig/far-site.ts";
import type { Rig } from "../rig/rig.ts";
import { DATABASE, openSite, type StorageName } from "../rig/site.ts";
import { writersOf } from "../rig/writers.ts";

export type LaneDatabase = Awaited<ReturnType<typeof startDatabase>>;

/** A backup that was restored once and found right. */
export interface ProvenBackup {
  name: string;
  folder: string;
  rows: Row[];
  /** All that it needs, in other backups' folders too. */
  keys: string[];
  /** No log has been purged since, so it rolls forward to the present. */
  leadsToPresent: boolean;
}

/** More than ever gather between two rounds of pruning. */
export const KEEP_ALL = 100;

/** A database with writers, an archive and a mirror, which serves one round after another. */
export async function startDatabase(rig: Rig, namespace: string, family: Family, storage: StorageName) {
  const { kube, hosts } = rig;
  const engine = ENGINES[family];
  const site = await openSite(rig, namespace, family, storage);
  const far = await openFarSite(rig, site);
  const ref = { kind: engine.clusterKind.kind, ...site.id(DATABASE) };
  const archive = { enabled: true, storageName: "main", seconds: 4 };
  const specs = engine.specs({ main: site.block }, archive, storage === "s3" ? 18 : 14);
  await site.create(engine.clusterKind, DATABASE, specs.cluster);
  await site.create(backupPolicyKind, DATABASE, {
    ...specs.policy,
    targetRef: { kind: ref.kind, name: DATABASE },
    retention: { keep: KEEP_ALL, includeManual: true },
    mirrors: [far.spec],
  });

  const signIn = async () => engine.signIn(await findLogin(kube, hosts, await requireDatabase(kube, ref)));
  const root = await poll(`${namespace} to answer`, signIn, { intervalMs: 500 });
  await root.query(engine.schema).finally(() => root.destroy());

  const connect = () => engine.connectWriter(recordedPort(site.volume) as number);
  const ask = <T>(sql: string) =>
    poll(`${namespace} to answer`, async () => {
      const connection = await connect();
      return query<T>(connection, sql).finally(() => connection.destroy());
    });
  const writers = writersOf(async () => {
    const connection = await connect();
    const server = await engine.timeline((sql) => query(connection, sql), ref);
    return { server, append: (token) => engine.append(connection, token), close: () => connection.destroy() };
  });
  const position = () => engine.position(ask, ref);

  const database = {
    site,
    far,
    engine,
    ref,
    writers,
    connect,
    ask,
    position,
    /** What the last round left, as it was checked. */
    rows: [] as Row[],
    /** Oldest first. */
    backups: [] as ProvenBackup[],
    /** The archive may lack a commit of this round. */
    hasGap: false,
    read: () => ask<Row>(LEDGER),

    /** Waits until the archive holds all that has been committed so far. */
    async archived() {
      const [{ server, executed }, now] = [await position(), Date.now()];
      const holdsIt = async () => {
        const head = await readHead(site.store, server);
        return head?.position.contains(executed) && Date.parse(head.completeUntil ?? "") >= now;
      };
      await poll(`the archive to reach ${executed}`, holdsIt, { intervalMs: 500 });
    },

    noteGap() {
      database.hasGap = true;
      for (const backup of database.backups) backup.leadsToPresent = false;
    },

    async close() {
      await writers.stop();
      await kube.delete(engine.clusterKind, site.id(DATABASE));
      await far.close();
      await site.close();
    },
  };
  return database;
}
