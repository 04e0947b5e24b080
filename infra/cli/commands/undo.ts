import { once } from "node:events";
import { listEvents } from "../../../shared/api/operation-events.ts";
import { operationDetail } from "../../../shared/api/operation-view.ts";
import { newUndo } from "../../../shared/api/undo-requests.ts";
import type { Database } from "../../../shared/database/database.ts";
import { parseUndone, refuseUndo, reportOf } from "../../../shared/database/operations/undos.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { Conflict } from "../../../shared/repository/undo-report.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { HOW_FAR, ON_CONFLICT, type Undo, type UndoSpec, undoKind } from "../../../shared/resources/operations/undo.ts";
import { badUsage, EXIT, type ExitCode } from "../program/exit-codes.ts";
import { openSession, requireBackedUp, type Session } from "../session.ts";
import { confirm } from "../terminal/confirm.ts";
import { describeConflicts } from "../terminal/describe-rows.ts";
import { print, remark, show } from "../terminal/output.ts";
import { awaitEnd, createOperation, exitCodeAfter, type OperationOptions, runOperation } from "./run-operation.ts";

export interface UndoOptions extends OperationOptions {
  onConflict: string;
  sql?: boolean;
  timeline?: string;
}

const SAMPLES = 10;
const MOST_IN_DOCUMENT = 1000;

export async function undo(named: string, given: string[], options: UndoOptions): Promise<ExitCode> {
  const session = openSession(options);
  const database = await requireBackedUp(session, named);
  refuseUndo(database);
  const gtids = readGtids(given);
  const onConflict = ON_CONFLICT.find((one) => one.toLowerCase() === options.onConflict);
  const request = {
    namespace: session.namespace,
    database: database.metadata.name,
    gtids,
    onConflict,
    timeline: options.timeline,
  };
  const operation = (mode: UndoSpec["mode"], name?: string): ReturnType<typeof newUndo> =>
    newUndo({ ...request, mode, name }, database);
  const run = async (mode: UndoSpec["mode"], name?: string): Promise<Undo> => {
    const created = await createOperation(session, operation(mode, name));
    return (await awaitEnd(session, created, options).catch(async (error) => {
      const stopped = (await listEvents(session.kube, created).catch(() => [])).find(
        ({ reason }) => reason === HOW_FAR,
      );
      throw stopped ? new Error(`${messageOf(error)} ${stopped.message}`) : error;
    })) as Undo;
  };

  const onlyPlans = options.dryRun || options.sql;
  if (onlyPlans || !options.yes) {
    const planned = await run(options.sql ? "Sql" : "Plan");
    const isFinal = onlyPlans || planned.status?.state !== "Succeeded";
    const code = await tell(session, database, planned, { ...options, aside: !isFinal });
    // A plan that has told all it knows is of no further use. Whoever may not delete it leaves it.
    if (planned.status?.state === "Succeeded" && !(planned.status.rows?.conflicts || planned.status.rows?.overwritten))
      await session.kube.delete(undoKind, planned.metadata).catch(() => {});
    if (isFinal) return code;
    await confirm(
      request.database,
      `This changes those rows in ${session.namespace}/${request.database}, while it serves.`,
      options,
    );
  }
  if (!options.wait) return runOperation(session, operation("Apply", options.name), options);
  return tell(session, database, await run("Apply", options.name), options);
}

function readGtids(given: string[]): string {
  try {
    for (const one of given) parseUndone(one, "The GTID");
    return given.map((one) => one.trim()).join(",");
  } catch (error) {
    throw badUsage(messageOf(error));
  }
}

/** With `aside`, and before statements, it all goes to standard error. */
async function tell(
  session: Session,
  database: Database,
  ended: Undo,
  options: UndoOptions & { aside?: boolean },
): Promise<ExitCode> {
  const view = operationDetail(ended);
  const { rows, loggedAs, reason, state } = ended.status ?? {};
  const say = options.aside || options.sql ? remark : print;
  const total = (rows?.conflicts ?? 0) + (rows?.overwritten ?? 0);
  const printsSql = options.sql && state === "Succeeded";
  const conflicts: Conflict[] = [];
  const most = Math.min(total, options.output ? MOST_IN_DOCUMENT : SAMPLES);
  try {
    for await (const line of reportOf(session.kube, database, ended)) {
      if ("conflict" in line && conflicts.length < most) conflicts.push(line.conflict);
      // The statements hold only printable ASCII, apart from their names, and must reach the client unchanged.
      if ("sql" in line && printsSql && !process.stdout.write(`${line.sql}\n`)) await once(process.stdout, "drain");
      if (!printsSql && conflicts.length === most) break;
    }
  } catch (error) {
    if (printsSql) throw error;
    remark(`The rows in conflict cannot be read from here: ${messageOf(error)}`);
  }
  await show({ ...view, rows, loggedAs, conflicts }, options.aside ? {} : options, () => {
    if (hasEnded(ended)) say(`${view.dryRun && state === "Succeeded" ? "" : `${view.phase}: `}${view.message}`);
    say(...conflicts.slice(0, SAMPLES).flatMap(describeConflicts));
    if (total > SAMPLES)
      say(`For all ${total}: ${session.command("show", database.metadata.name, `undo/${view.name}`)}`);
  });
  if (reason !== "Conflicts") return exitCodeAfter(session, ended);
  remark("To go ahead, add --on-conflict leave, which keeps the later writes, or --on-conflict overwrite.");
  return EXIT.failed;
}
