import { newBackup, operationName } from "../../../../shared/api/new-operations.ts";
import type { Database } from "../../../../shared/database/database.ts";
import { getDatabase, refOf } from "../../../../shared/database/kinds.ts";
import { serverTimelineOf, withOrigin } from "../../../../shared/database/lineage.ts";
import { findPolicy } from "../../../../shared/database/policy.ts";
import { firstTimeline } from "../../../../shared/engines/postgres/history-file.ts";
import type { TimelineOrigin } from "../../../../shared/recovery/origin.ts";
import { msOf } from "../../../../shared/recovery/timeline.ts";
import { timelinePrefix } from "../../../../shared/recovery/timeline-id.ts";
import { backupKind } from "../../../../shared/resources/operations/backup.ts";
import { annotate } from "../../../hosts/annotate.ts";
import { CONTINUE } from "../../../runtime/step.ts";
import { databaseOf } from "../database.ts";
import { SHORT_DEADLINE_SECONDS, type UpgradeRun, type UpgradeStep } from "../notes.ts";

/**
 * No backup of one major version leads into another. So a database that Refloat backs up is told why it is on a new
 * timeline, and gets a backup at once.
 */
export const joinHistory: UpgradeStep = {
  name: "join-history",
  state: "Finishing",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: ({ progress }) => progress.failure !== undefined,
  async run(run) {
    const { kube } = run.services;
    const { namespace, uid } = run.object.metadata;
    const database = await getDatabase(kube, { namespace, ...databaseOf(run) });
    const { cluster, undoes } = run.noted("plan");
    if (!database?.replicated?.hasPolicy || database.metadata.uid !== cluster.uid) return CONTINUE;
    const name = operationName(cluster.name, backupKind, `${undoes ? "undo" : "upgrade"}-${uid.slice(0, 8)}`);
    if (await kube.get(backupKind, { namespace, name })) return CONTINUE;
    const origin = originOf(run, database);
    if (origin) await annotate(kube, database, withOrigin(database, origin));
    if (Object.keys(database.storages).length === 0) return CONTINUE;
    const policy = await findPolicy(kube, refOf(database));
    await kube.create(backupKind, newBackup({ namespace, database: cluster.name, name }, database, policy).object);
    return CONTINUE;
  },
};

function originOf(run: UpgradeRun, database: Database): TimelineOrigin | undefined {
  const { snapshotPoint: stop, systemId, fork } = run.notes;
  const { undoes, to } = run.noted("plan");
  // By now the server may have reported its new timeline, and taken writes.
  const left = stop?.timeline ?? serverTimelineOf(database)?.timeline;
  const startedAt = stop ? new Date(msOf(stop.consistentAt) + 1).toISOString() : run.progress.since;
  const common = { replaced: left, skipped: "", startedAt };
  if (undoes) return fork && { ...fork, ...common, downgraded: to };
  const timeline = systemId && firstTimeline(timelinePrefix(database.metadata), systemId);
  if (!left || !timeline || left === timeline) return undefined;
  return { timeline, parent: left, forkedAt: "", ...common, upgraded: to };
}
