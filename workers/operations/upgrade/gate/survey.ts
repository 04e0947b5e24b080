import { messageOf } from "../../../../shared/errors.ts";
import { TO_POSTGRES_IMAGE } from "../../../../shared/resources/annotations.ts";
import { UPGRADE_KINDS, upgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import type { Instances, PostgresDatabase, PostgresHost } from "../../../hosts/postgres/contract.ts";
import { findPostgres, postgresHostOf } from "../../../hosts/postgres-host-of.ts";
import { recordedProgress } from "../../../runtime/progress-record.ts";
import type { PodPlan, UpgradeNotes, UpgradeRun } from "../notes.ts";

/** What an upgrade that has not begun finds under the name in `spec.postgresClusterName`. */
export interface Survey {
  database?: PostgresDatabase;
  words?: PostgresHost["words"];
  /** Where PostgreSQL runs in pods. */
  pods?: Instances & {
    /** Absent if tasks are to run in the database's own image. */
    taskImage?: string;
    defaultImage?: string;
    /** What the database is to run afterwards. Null leaves that to its operator. */
    toImage?: string | null;
  };
  error?: string;
}

export async function survey(run: UpgradeRun): Promise<Survey> {
  const { kind, metadata, spec } = run.object;
  const { postgresClusterName: name = "", image, toPostgresImage, toPostgresVersion = 0 } = spec ?? {};
  try {
    const database = await findPostgres(
      run.services,
      { namespace: metadata.namespace, name },
      kind === upgradeKind.kind,
    );
    const { pods, words } = postgresHostOf(run.services, database?.kind);
    if (!database || !pods) return { database, words };
    const undone = await undonePlan(run);
    const { defaultImage } = pods;
    const taskImage = image ?? undone?.taskImage ?? defaultImage;
    const toImage = toPostgresImage ?? metadata.annotations?.[TO_POSTGRES_IMAGE] ?? undone?.images?.[toPostgresVersion];
    return { database, words, pods: { ...(await pods.instances(database)), defaultImage, taskImage, toImage } };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

/** An undo takes its images from the upgrade that it undoes, unless it names its own. */
async function undonePlan({ services, object }: UpgradeRun): Promise<PodPlan | undefined> {
  const name = object.spec?.undo?.upgradeName;
  if (!name) return undefined;
  for (const kind of UPGRADE_KINDS) {
    const undone = await services.kube.get(kind, { namespace: object.metadata.namespace, name });
    const { plan }: Partial<UpgradeNotes> = (undone && (await recordedProgress(services.kube, undone))?.notes) ?? {};
    // A dry run names images that nobody has permitted.
    if (plan && !plan.dryRun && plan.cluster.name === object.spec?.postgresClusterName) return plan.pods;
  }
  return undefined;
}
