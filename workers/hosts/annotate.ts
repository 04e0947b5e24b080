import type { Database } from "../../shared/database/database.ts";
import { kindOfDatabase, rereadDatabase } from "../../shared/database/kinds.ts";
import type { Kind, KubeClient } from "../../shared/kube/kube-client.ts";

/** Writes those records that differ. It has a conflict if the database changed, since a restore that has begun knows better. */
export async function annotate(
  kube: KubeClient,
  database: Database,
  records: Record<string, string | null>,
): Promise<Database> {
  const { metadata } = database;
  const wanted = Object.entries(records).filter(([name, value]) => (metadata.annotations?.[name] ?? null) !== value);
  if (wanted.length === 0) return database;
  const patch = { metadata: { annotations: Object.fromEntries(wanted), resourceVersion: metadata.resourceVersion } };
  return rereadDatabase(database, await kube.patch(kindOfDatabase(database) as Kind, metadata, patch));
}
