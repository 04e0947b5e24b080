import { overlaps, parseTablePattern, type TablePattern } from "../../engines/mysql/binlog/table-pattern.ts";
import type { TableName } from "../../engines/mysql/table-name.ts";
import { parseRelation } from "../../engines/postgres/relation-name.ts";
import { Refusal } from "../../errors.ts";
import type { KubeClient } from "../../kube/kube-client.ts";
import { planRecovery } from "../../recovery/plan.ts";
import { parseTarget } from "../../recovery/target.ts";
import type { Archives } from "../../repository/archives.ts";
import { type Database, type Family, logWords } from "../database.ts";
import { serverTimelineOf } from "../lineage.ts";
import { pointOf } from "../operations/backups.ts";
import type { Change, ChangeQuery, FoundChanges } from "./changes.ts";
import { contentsAt } from "./contents-at.ts";
import { type LoadedHistory, listRecordsAnywhere, objectOf, withHistory } from "./load-history.ts";
import { readStored } from "./open-backup.ts";
import { searchArchive } from "./search-archive.ts";
import type { Criteria } from "./search-binlog.ts";

export { type Change, type ChangeQuery, changeSchema, type FoundChanges, foundChangesSchema } from "./changes.ts";

const DEFAULT_MIN_ROWS = 100;
const DEFAULT_LIMIT = 50;
/** Each check of a DROP DATABASE plans a restore, so their number is limited. */
const MOST_DROPS_CHECKED = 10;

/** Searches a database's binlog archive for DDL and large changes. */
export async function findChanges(
  kube: KubeClient,
  database: Database,
  query: ChangeQuery,
  signal?: AbortSignal,
): Promise<FoundChanges> {
  const criteria = criteriaOf(query, database.family);
  const records = await listRecordsAnywhere(kube, database);
  // Without a backup or its server's UUID, the database's timelines can be found only by searching the archive.
  const search = !serverTimelineOf(database) || !records.backups.some(pointOf);
  return withHistory(kube, records, { search, withKeys: true }, async (loaded) => {
    const { history, archives } = loaded;
    if (archives) {
      const found = await searchArchive(archives, history, criteria, { ...query, signal });
      const drops = criteria.table?.table ? found.changes.filter(({ operation }) => operation === "DROP DATABASE") : [];
      const unrelated: Change[] = [];
      for (const drop of drops.slice(0, MOST_DROPS_CHECKED))
        if (await lackedTable(kube, { ...loaded, archives }, drop, criteria.table ?? {})) unrelated.push(drop);
      return { ...found, changes: found.changes.filter((change) => !unrelated.includes(change)) };
    }
    const mend = `Set ${database.terms.archive}.enabled and its storageName for next time.`;
    throw new Refusal(
      "BinlogsNotFound",
      `Cluster ${database.metadata.name} does not archive its ${logWords(database).log}, so nothing can be searched. ${mend}`,
    );
  });
}

/** Whether a dropped database is known to have had no such table. In doubt the drop is listed. */
async function lackedTable(
  kube: KubeClient,
  loaded: LoadedHistory & { archives: Archives },
  drop: Change,
  wanted: TablePattern,
): Promise<boolean> {
  const { database, history, archives } = loaded;
  try {
    const target = parseTarget({ type: "transaction", gtid: drop.gtid });
    const { backup, route } = await planRecovery(history, archives, { target, timeline: drop.timeline });
    const { inventory } = await readStored(kube, database, objectOf(loaded, backup));
    const { tables } = await contentsAt(inventory, { archives, route, target });
    const dropped = parseTablePattern(drop.tables[0] ?? "");
    const isHit = ({ schema: database, table }: TableName): boolean =>
      [dropped, wanted].every((one) => overlaps(one, { database, table }));
    return tables !== undefined && !tables.some(isHit);
  } catch {
    return false;
  }
}

function criteriaOf(query: ChangeQuery, family: Family): Criteria {
  const {
    table,
    key,
    since,
    until = Date.now(),
    minRows = key === undefined ? DEFAULT_MIN_ROWS : 1,
    limit = DEFAULT_LIMIT,
  } = query;
  const invalid = (message: string): Refusal => new Refusal("InvalidQuery", message);
  if (!(since <= until) || Number.isNaN(new Date(since).getTime() + new Date(until).getTime()))
    throw invalid("The search would start after it ends. Give a time for since that lies before until.");
  for (const [field, value] of Object.entries({ minRows, limit }))
    if (!Number.isInteger(value) || value < 1) throw invalid(`${field} is ${value}. Give a whole number from 1 up.`);
  const pattern =
    table && (family === "postgres" ? { relation: parseRelation(table) } : { table: parseTablePattern(table) });
  if (key !== undefined && family === "postgres")
    throw invalid(
      "PostgreSQL's WAL cannot be searched for a key. Search for the table, and look at the row with `refloat sql --at`.",
    );
  if (key !== undefined && !(table && parseTablePattern(table).table))
    throw invalid("A key belongs to one table. Name it too, as shop.customer.");
  return { ...pattern, key, since, until, minRows, limit };
}
