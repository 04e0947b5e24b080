import { isStopped } from "../../../shared/database/database.ts";
import { checkSecrets } from "../../../shared/database/lookup.ts";
import { HOLDING_PREFIX } from "../../../shared/engines/holding.ts";
import { type MysqlCopy, showCopy } from "../../../shared/engines/mysql/table-name.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo, scratchFor } from "../../hosts/task-input.ts";
import { runTask, type TaskPlan } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import { HOUR, type RestoreRun, type RestoreStep } from "./notes.ts";
import { besideMember, replayInput, targetDatabase } from "./target-database.ts";

/** Short, since a restore of the whole database may be waiting behind this one to mend it. */
const MEMBER_WAIT_SECONDS = 300;

export const copyTables: RestoreStep = {
  name: "tables",
  state: "Restoring",
  deadlineSeconds: 48 * HOUR,
  followsProgress: true,
  cancellable: true,
  run: (run) =>
    runTask(run, {
      action: "restoreTables",
      doing: "Restoring the backup into scratch space. The database keeps serving.",
      async prepare() {
        const { kube } = run.services;
        const plan = await besideReadyMember(run);
        if ("next" in plan) return plan;
        const database = await targetDatabase(run);
        const { into, backup, tables = [], image, replace, sourceCluster } = run.noted("request");
        const { pitr, live, serving, source } = await replayInput(run, database);
        const how = { tables, replace, foreign: sourceCluster !== undefined };
        const input = { ...plan.input, ...how, backup, pitr, live: pitr ? live : [], serving, source };
        await checkSecrets(kube, into.namespace, input);
        const scratch = await scratchFor(kube, database);
        await run.note({ holding: true });
        return {
          ...plan,
          pod: { ...plan.pod, image },
          scratch,
          claimName: "storage" in backup ? claimOf(backup.storage) : undefined,
          input,
        };
      },
      neverStarted: () => run.note({ holding: false }),
      done: (copied) => run.note({ copied }).then(() => CONTINUE),
    }),
};

export const tidyTables: RestoreStep = {
  name: "tidy-tables",
  state: "Restoring",
  deadlineSeconds: HOUR,
  skip: (run) => !run.notes.holding,
  run: (run) =>
    runTask(run, {
      action: "tidyTables",
      doing: `Dropping the working database ${holdingSchemaOf(run)}.`,
      prepare: () => besideReadyMember(run),
      done: (tidied) => run.note({ tidied }).then(() => CONTINUE),
    }),
};

/** The closing message of a restore of tables. `source` describes the backup and the point in time. */
export function tablesSummary(run: RestoreRun, source: string): string {
  const { position, omitted, shortfall, rows, names, remarks = [] } = run.noted("copied");
  const asked = (run.noted("request").tables ?? []) as MysqlCopy[];
  const tables = (names ?? asked.map(showCopy)).map(
    ([from, to], index) => `${from} as ${to} (${rows[index]} row${rows[index] === 1 ? "" : "s"})`,
  );
  return [
    `Brought back ${tables.join(", ")} from ${source}, at position ${position || "0"}.`,
    omitted && `Left out: ${omitted}.`,
    shortfall,
    ...remarks,
    run.progress.warning && `Tidying up failed: ${run.progress.warning}`,
    !run.notes.tidied && leftBehind(run),
  ]
    .filter(Boolean)
    .join(" ");
}

/** Tells the user what state a failed restore of tables has left. */
export function whereTheTablesAre(run: RestoreRun): string {
  const { holding, tidied } = run.notes;
  if (holding && !tidied && run.notes.request?.replace)
    return `It is not known whether the tables were swapped. Any that was replaced is in a database whose name ends in _replaced_${run.object.metadata.uid.slice(0, 8)}. Check their foreign keys and triggers against the table swap in ${holdingSchemaOf(run)}, and then drop that working database.`;
  if (holding && !tidied) return `No table of the database was changed. ${leftBehind(run)}`;
  return tidied?.published
    ? [
        "The tables were complete by then, and are in the database under their new names.",
        ...(tidied.remarks ?? []),
      ].join(" ")
    : "No table was added or changed.";
}

function leftBehind(run: RestoreRun): string {
  return `Drop the working database or schema ${holdingSchemaOf(run)} if it is there.`;
}

function holdingSchemaOf({ object }: RestoreRun): string {
  return `${HOLDING_PREFIX}${object.metadata.uid.replaceAll("-", "")}`;
}

/** Plans a task beside the lowest ready member. Clients write to that one, so the copy causes no write conflicts. */
async function besideReadyMember(run: RestoreRun): Promise<TaskPlan<"tidyTables"> | Outcome> {
  const database = await targetDatabase(run);
  const view = await hostOf(run.services, database).members();
  const member = view.members.find(({ ready }) => ready);
  if (member && !isStopped(database)) {
    const input = { access: accessTo(view, [member]), holdingSchema: holdingSchemaOf(run) };
    return { ...besideMember(run, database, member.ordinal), ...(view.names && { instance: member.name }), input };
  }
  const problem = `Cluster ${database.metadata.name} ${isStopped(database) ? "is paused" : "has no ready member"}`;
  const since = Date.parse(run.progress.retry?.notBefore ?? run.progress.since);
  if (isStopped(database) || run.now - since > MEMBER_WAIT_SECONDS * 1000)
    return fail("ClusterNotReady", `${problem}, and tables go only into a database that serves. Start it first.`);
  return wait("ClusterNotReady", `${problem}. Waiting for one.`, 1000);
}
