import { ARCHIVE_SLOT } from "../../../shared/engines/postgres/archive-slot.ts";
import { type KubeClient, unlessForbidden } from "../../../shared/kube/kube-client.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { remark } from "../terminal/output.ts";

type Matcher = { name?: string; type?: string; database?: string; plugin?: string };

/**
 * Patroni drops each slot that it does not know when it starts, which would leave a gap if the archiver is down then.
 * The setting needs no restart. Returns what the user has to do where it cannot be made.
 */
export async function keepArchiveSlot(
  kube: KubeClient,
  cluster: PostgresCluster,
  { dryRun }: { dryRun?: boolean },
): Promise<string[]> {
  const { name } = cluster.metadata;
  const given = cluster.spec?.patroni?.dynamicConfiguration?.ignore_slots;
  const ignored: Matcher[] = Array.isArray(given) ? given : [];
  const isOurs = ({ name = ARCHIVE_SLOT, type = "physical", database, plugin }: Matcher): boolean =>
    name === ARCHIVE_SLOT && type === "physical" && !database && !plugin;
  if (ignored.some(isOurs)) return [];
  const entry = `{name: ${ARCHIVE_SLOT}, type: physical}`;
  const field = "spec.patroni.dynamicConfiguration.ignore_slots";
  if (dryRun) {
    remark(`It would add ${entry} to ${field}.`);
    return [];
  }
  const dynamicConfiguration = { ignore_slots: [...ignored, { name: ARCHIVE_SLOT, type: "physical" }] };
  const patch = { spec: { patroni: { dynamicConfiguration } } };
  if (!(await kube.patch(postgresClusterKind, cluster.metadata, patch).catch(unlessForbidden)))
    return [`Patroni drops the archive's slot whenever it starts. Add ${entry} to ${field} of ${name}.`];
  remark(`Added ${entry} to ${field} of ${name}. Add it wherever you keep that spec.`);
  return [];
}
