import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { listRecords, placesOf } from "../../../shared/database/history/load-history.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { checkSecrets } from "../../../shared/database/lookup.ts";
import { otherSites } from "../../../shared/database/mirrors.ts";
import { JOURNAL_PREFIX } from "../../../shared/engines/holding.ts";
import { configuredReplaySettings } from "../../../shared/engines/mysql/replay-settings.ts";
import { reportName } from "../../../shared/repository/undo-report.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import type { UndoInput } from "../../agent/protocol/tasks.ts";
import { hostOf } from "../../hosts/host-of.ts";
import {
  accessTo,
  archiveAtAnySite,
  archiveSource,
  archivesForTask,
  podOptions,
  scratchFor,
} from "../../hosts/task-input.ts";
import type { TaskPlan } from "../../runtime/run-task.ts";
import { fail, type Outcome, wait } from "../../runtime/step.ts";
import { servingDatabase } from "./check-request.ts";
import type { UndoRun } from "./notes.ts";

/** Short, since a restore may be waiting behind this undo to mend the database. */
const MEMBER_WAIT_SECONDS = 300;

export function journalOf({ object }: UndoRun): string {
  return JOURNAL_PREFIX + object.metadata.uid.replaceAll("-", "");
}

/** The task writes through the lowest ready member, as clients do, and needs none of the database's volumes. */
export async function planTask(run: UndoRun, { withCopy = false } = {}): Promise<TaskPlan<"undoRows"> | Outcome> {
  const { kube } = run.services;
  const { into, gtids, timeline, onConflict, mode } = run.noted("request");
  const database = await servingDatabase(run);
  const view = await hostOf(run.services, database).members();
  const ready = view.members.filter((member) => member.ready);
  if (ready.length === 0) {
    const waited = run.now - Date.parse(run.progress.retry?.notBefore ?? run.progress.since);
    const problem = `${into.name} has no ready member`;
    if (waited < MEMBER_WAIT_SECONDS * 1000) return wait("ClusterNotReady", `${problem}. Waiting for one.`, 1000);
    return fail("ClusterNotReady", `${problem}, and an undo needs a database that serves.`);
  }
  const records = await listRecords(kube, database);
  const keys = {
    ...(await readingKeys(kube, [run.object, database, ...records.sources])),
    ...(await otherSites(kube, [database, ...records.sources])),
  };
  const archives = await archivesForTask(kube, into.namespace, placesOf(records), keys);
  const lineage = lineageOf(database, records.sources);
  const storage = await archiveAtAnySite(kube, database);
  const live = { ...archiveSource(database, accessTo(view, ready)), storage };
  const report = reportName(run.object.metadata);
  const input: UndoInput = {
    live,
    archives,
    lineage,
    gtids,
    timeline,
    onConflict,
    mode,
    journal: journalOf(run),
    report,
  };
  const backup = withCopy ? run.noted("backup") : undefined;
  if (backup) {
    const wanted = run.noted("wanted");
    const target = { type: "transaction", gtid: wanted.copyBefore } as const;
    const settings = configuredReplaySettings(database);
    input.copy = { backup, pitr: { target, timeline: wanted.timeline, crossGaps: false, archives, lineage, settings } };
  }
  await checkSecrets(kube, into.namespace, input);
  return {
    database,
    member: 0,
    apart: true,
    scratch: backup ? await scratchFor(kube, database) : {},
    claimName: backup && "storage" in backup ? claimOf(backup.storage) : undefined,
    pod: podOptions(database, database.storages[database.archive.storageName ?? ""]),
    input,
  };
}
