import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "../../../shared/database/database.ts";
import {
  type ShownTransaction,
  type ShowQuery,
  showTransaction,
} from "../../../shared/database/history/show-transaction.ts";
import { reportOf } from "../../../shared/database/operations/undos.ts";
import { Refusal } from "../../../shared/errors.ts";
import { NOT_ARCHIVED } from "../../../shared/recovery/locate-transactions.ts";
import type { Conflict } from "../../../shared/repository/undo-report.ts";
import { hasEnded, isOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { undoKind } from "../../../shared/resources/operations/undo.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { type KubeOptions, openSession, requireBackedUp, type Session } from "../session.ts";
import { describeConflicts, describeRow } from "../terminal/describe-rows.ts";
import { print, remark, show } from "../terminal/output.ts";
import { counted, showTime } from "../terminal/text.ts";

export interface ShowOptions extends KubeOptions, Pick<ShowQuery, "table" | "limit" | "timeline"> {}

const LONGEST_PRINTED = 200;
const LONGEST_WAIT_SECONDS = 15;

export async function showCommand(named: string, subject: string, options: ShowOptions): Promise<ExitCode> {
  const session = openSession(options);
  const database = await requireBackedUp(session, named);
  const undo = /^undos?(?:\.refloat\.dev)?\/(.+)$/i.exec(subject)?.[1];
  if (undo) return showConflicts(session, database, undo, options);
  const { table, limit, timeline, output } = options;
  const query = { gtid: subject, table, limit, timeline, longest: output ? undefined : LONGEST_PRINTED };
  const shown = await onceArchived(session, database, query);
  await show(shown, options, () => {
    print(
      `Transaction ${shown.gtid}, committed at ${showTime(shown.at)}${shown.undone ? ", and undone by a restore" : ""}`,
    );
    print(...shown.statements.map((text) => `  ${text}`), ...shown.tables.map(describeTable));
    if (shown.rows.length > 0) print("");
    for (const row of shown.rows) print(...describeRow(row));
    if (shown.more > 0) remark(`${counted(shown.more, "more row")}. To see them, raise --limit.`);
    if (shown.tables.some(({ DELETE }) => DELETE > 0))
      remark(
        "Rows that a foreign key's cascade took along are not in the binlog, so they are not shown. An undo brings them back too.",
      );
    const unnamed = shown.tables.filter(({ named }) => !named).map((one) => one.table);
    if (unnamed.length > 0)
      remark(`The archive lacks the columns' names of ${unnamed.join(", ")}, so they go by number.`);
  });
  return EXIT.ok;
}

/** A transaction of the last few seconds comes with the archiver's next upload. */
async function onceArchived({ kube }: Session, database: Database, query: ShowQuery): Promise<ShownTransaction> {
  const deadline = Date.now() + Math.min(database.archive.intervalSeconds + 3, LONGEST_WAIT_SECONDS) * 1000;
  for (let attempts = 0; ; attempts++) {
    try {
      return await showTransaction(kube, database, query);
    } catch (error) {
      if (!(error instanceof Refusal && error.reason === NOT_ARCHIVED) || Date.now() > deadline) throw error;
      if (attempts === 0) remark("It is not in the archive. Waiting for the next upload.");
      await sleep(1000);
    }
  }
}

function describeTable({ table, INSERT, UPDATE, DELETE }: ShownTransaction["tables"][number]): string {
  const counts = Object.entries({ inserted: INSERT, updated: UPDATE, deleted: DELETE }).filter(([, rows]) => rows > 0);
  return `  ${table}: ${counts.map(([how, rows]) => `${counted(rows, "row")} ${how}`).join(", ")}`;
}

async function showConflicts(
  session: Session,
  database: Database,
  name: string,
  options: ShowOptions,
): Promise<ExitCode> {
  const { kube, namespace } = session;
  const undo = await kube.get(undoKind, { namespace, name });
  if (!undo || !isOf(undo, { kind: database.kind, name: database.metadata.name }))
    throw new Refusal(
      "NotFound",
      `${database.metadata.name} has no Undo "${name}". \`${session.command("status", database.metadata.name)}\` lists its operations.`,
    );
  if (!hasEnded(undo))
    throw new Refusal("NotEnded", `Undo ${name} has not ended. Its conflicts are known once it has.`);
  const conflicts: Conflict[] = [];
  let left = options.limit ?? Number.POSITIVE_INFINITY;
  for await (const line of reportOf(kube, database, undo)) {
    if (!("conflict" in line)) continue;
    if (left-- === 0) break;
    if (options.output) conflicts.push(line.conflict);
    else print(...describeConflicts(line.conflict));
  }
  await show({ conflicts }, options, () => remark(undo.status?.message ?? ""));
  return EXIT.ok;
}
