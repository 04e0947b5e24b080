import { newBackup, operationName } from "../../../../shared/api/new-operations.ts";
import type { Database } from "../../../../shared/database/database.ts";
import { getDatabase, refOf } from "../../../../shared/database/kinds.ts";
import { lineageOf, originsOf, serverTimelineOf, withOrigin } from "../../../../shared/database/lineage.ts";
import { findPolicy } from "../../../../shared/database/policy.ts";
import { firstTimeline } from "../../../../shared/engines/postgres/history-file.ts";
import { timelinePrefix } from "../../../../shared/recovery/timeline-id.ts";
import { RELEASE } from "../../../../shared/resources/annotations.ts";
import { backupKind } from "../../../../shared/resources/operations/backup.ts";
import { annotate } from "../../../hosts/annotate.ts";
import { CONTINUE } from "../../../runtime/step.ts";
import { databaseOf } from "../database.ts";
import { SHORT_DEADLINE_SECONDS, type UpgradeStep } from "../notes.ts";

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
    const { cluster, undoes, to } = run.noted("plan");
    if (!database?.replicated?.hasPolicy || database.metadata.uid !== cluster.uid) return CONTINUE;
    const name = operationName(cluster.name, backupKind, `${undoes ? "undo" : "upgrade"}-${uid.slice(0, 8)}`);
    if (await kube.get(backupKind, { namespace, name })) return CONTINUE;
    const left = serverTimelineOf(database)?.timeline;
    const timeline = run.notes.systemId && firstTimeline(timelinePrefix(database.metadata), run.notes.systemId);
    const startedAt = run.progress.since;
    if (left && undoes) await annotate(kube, database, leaving(database));
    else if (left && timeline && left !== timeline)
      await annotate(
        kube,
        database,
        withOrigin(database, {
          timeline,
          parent: left,
          replaced: left,
          forkedAt: "",
          skipped: "",
          startedAt,
          upgraded: to,
        }),
      );
    if (Object.keys(database.storages).length === 0) return CONTINUE;
    const policy = await findPolicy(kube, refOf(database));
    await kube.create(backupKind, newBackup({ namespace, database: cluster.name, name }, database, policy).object);
    return CONTINUE;
  },
};

/** An undo discards the upgraded timelines on request, and its own snapshot holds their data. That is no alarm. */
function leaving(database: Database): Record<string, string> {
  const origins = originsOf(database);
  const since = origins.slice(0, origins.findIndex(({ upgraded }) => upgraded) + 1).map(({ timeline }) => timeline);
  return { [RELEASE]: [...new Set([...(lineageOf(database).released ?? []), ...since])].join(",") };
}
