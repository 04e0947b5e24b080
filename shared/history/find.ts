import { originSchema } from "../archive/origin.ts";
import { parseTablePattern } from "../binlog/table-pattern.ts";
import { listBackups, pointOf } from "../database/backups.ts";
import { readingKeys } from "../database/encryption.ts";
import { archiveStorage, identityOf } from "../database/lookup.ts";
import { Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { readAnnotation } from "../kube/read-annotation.ts";
import { secretReader } from "../kube/secrets.ts";
import { ENCRYPTION_SECRET, TIMELINE_ORIGIN } from "../resources/annotations.ts";
import type { PxcCluster } from "../resources/pxc-cluster.ts";
import { withStore } from "../storage/open-store.ts";
import type { ChangeQuery, FoundChanges } from "./changes.ts";
import { readOwnTimelines } from "./own-timelines.ts";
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
  const { name, namespace } = cluster.metadata;
  if (!cluster.spec?.backup?.pitr?.storageName) {
    const mend = "Set spec.backup.pitr.enabled and spec.backup.pitr.storageName for next time.";
    throw new Refusal(
      "BinlogsNotFound",
      `Cluster ${name} does not archive its binlogs, so none can be searched. ${mend}`,
    );
  }
  const backups = await listBackups(kube, cluster.metadata);
  const points = [...backups.map(pointOf), readAnnotation(cluster, TIMELINE_ORIGIN, originSchema)];
  const known = points.filter((point) => point !== undefined);
  const bySecret = new Map(backups.map((backup) => [backup.metadata.annotations?.[ENCRYPTION_SECRET], backup]));
  const storage = { ...archiveStorage(cluster), ...(await readingKeys(kube, [cluster, ...bySecret.values()])) };
  return withStore(storage, secretReader(kube, namespace), { impatient: true }, async (store) => {
    const timelines = await readOwnTimelines(store, identityOf(cluster), known);
    return searchArchive(store, timelines, criteria, { ...query, signal });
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
