import { parseTablePattern } from "../binlog/table-pattern.ts";
import { pointOf } from "../database/backups.ts";
import { serverTimelineOf } from "../database/lineage.ts";
import { Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import type { PxcCluster } from "../resources/pxc-cluster.ts";
import type { ChangeQuery, FoundChanges } from "./changes.ts";
import { listRecords, withHistory } from "./load-history.ts";
import { searchArchive } from "./search-archive.ts";
import type { Criteria } from "./search-binlog.ts";

export { type Change, type ChangeQuery, changeSchema, type FoundChanges, foundChangesSchema } from "./changes.ts";

const DEFAULT_MIN_ROWS = 100;
const DEFAULT_LIMIT = 50;

/** Searches a cluster's binlog archive for DDL and large changes. */
export async function findChanges(
  kube: KubeClient,
  cluster: PxcCluster,
  query: ChangeQuery,
  signal?: AbortSignal,
): Promise<FoundChanges> {
  const criteria = criteriaOf(query);
  const records = await listRecords(kube, cluster);
  // Without a backup or a word from its server, nothing leads to the cluster's timelines.
  const search = !serverTimelineOf(cluster) || !records.backups.some(pointOf);
  return withHistory(kube, records, { search, withKeys: true }, ({ history, archives }) => {
    if (archives) return searchArchive(archives, history, criteria, { ...query, signal });
    const mend = "Set spec.backup.pitr.enabled and spec.backup.pitr.storageName for next time.";
    throw new Refusal(
      "BinlogsNotFound",
      `Cluster ${cluster.metadata.name} does not archive its binlogs, so none can be searched. ${mend}`,
    );
  });
}

function criteriaOf(query: ChangeQuery): Criteria {
  const { table, since, until = Date.now(), minRows = DEFAULT_MIN_ROWS, limit = DEFAULT_LIMIT } = query;
  const invalid = (message: string): Refusal => new Refusal("InvalidQuery", message);
  if (!(since <= until) || Number.isNaN(new Date(since).getTime() + new Date(until).getTime()))
    throw invalid("The search would start after it ends. Give a time for since that lies before until.");
  for (const [field, value] of Object.entries({ minRows, limit }))
    if (!Number.isInteger(value) || value < 1) throw invalid(`${field} is ${value}. Give a whole number from 1 up.`);
  return { table: table ? parseTablePattern(table) : undefined, since, until, minRows, limit };
}
