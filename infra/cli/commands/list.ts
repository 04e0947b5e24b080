import { describeBackups, type HistoryBackup, readHistory } from "../../../shared/database/history/timeline.ts";
import { BACKUP_KINDS, type Backup } from "../../../shared/resources/operations/backup.ts";
import { databaseNamedBy } from "../../../shared/resources/operations/operation-kinds.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import {
  findBackedUp,
  type KubeOptions,
  listAll,
  openSession,
  parseDatabase,
  requireBackedUp,
  type Session,
} from "../session.ts";
import { describeListings, type Listing, showProof } from "../terminal/backup-table.ts";
import { print, remark, show } from "../terminal/output.ts";

const COLUMNS: Record<string, (backup: HistoryBackup) => string> = {
  STATE: ({ state, held, safety, incremental }) =>
    [state, safety ? "(safety)" : incremental && "(incremental)", held && "(held)"].filter(Boolean).join(" "),
  STORAGE: ({ storageName = "", safety }) => (safety && !safety.stored ? "(on the volume)" : storageName),
  DRILL: ({ drill }) => showProof(drill),
  VERIFY: ({ verify }) => showProof(verify),
};

/** Only for a named cluster is the storage read, to tell the times that it can be restored to. */
export async function list(name: string | undefined, options: KubeOptions): Promise<ExitCode> {
  const session = openSession(options);
  const id = name && !options.allNamespaces ? { namespace: session.namespace, name } : undefined;
  const cluster = id && (await findBackedUp(session, id.name));
  const items: Listing[] = cluster
    ? [{ namespace: id.namespace, database: cluster.metadata.name, ...(await readHistory(session.kube, cluster)) }]
    : await fromObjects(session, name);
  if (id && items.length === 0) await requireBackedUp(session, id.name);
  await show({ items }, options, () => {
    if (items.every(({ backups }) => backups.length === 0)) remark("No backups found.");
    else print(...describeListings(items, Boolean(options.allNamespaces), COLUMNS));
  });
  return EXIT.ok;
}

/** Lists backups from their objects, also those of clusters that are gone. */
async function fromObjects(session: Session, only: string | undefined): Promise<Listing[]> {
  const groups = new Map<string, Backup[]>();
  for (const backup of await listAll(session, BACKUP_KINDS)) {
    const name = databaseNamedBy(backup)?.name ?? "";
    if (only && name !== parseDatabase(only).name) continue;
    const key = `${backup.metadata.namespace}/${name}`;
    groups.set(key, [...(groups.get(key) ?? []), backup]);
  }
  return [...groups.keys()].sort().map((key) => {
    const [namespace = "", name = ""] = key.split("/");
    return { namespace, database: name, backups: describeBackups(groups.get(key) ?? []), timelines: [] };
  });
}
