import type { Family } from "../../../shared/database/database.ts";
import { type Change, type FoundChanges, findChanges } from "../../../shared/database/history/find.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { type KubeOptions, openSession, requireBackedUp, type Session } from "../session.ts";
import { print, remark, show } from "../terminal/output.ts";
import { withProgress } from "../terminal/progress.ts";
import { columns, showTime } from "../terminal/text.ts";
import { readMoment } from "./point.ts";
import { adviseRescue, type Rescue } from "./rescue.ts";

export interface FindOptions extends KubeOptions {
  table?: string;
  since: string;
  until?: string;
  minRows?: number;
  limit?: number;
}

export async function find(database: string, options: FindOptions): Promise<ExitCode> {
  const { table, minRows, limit } = options;
  const since = readMoment(options.since, "--since");
  const until = options.until === undefined ? undefined : readMoment(options.until, "--until");
  const session = openSession(options);
  const cluster = await requireBackedUp(session, database);
  const found = await withProgress((progress) => {
    const onProgress = (done: number, total: number): void => progress.update(`Read ${done} of ${total} segments.`);
    return findChanges(session.kube, cluster, { table, since, until, minRows, limit, onProgress });
  });
  const rescue = adviseRescue(database, found.changes, table);
  const commands = rescue && {
    database: session.command(...rescue.whole),
    tables: rescue.tables && session.command(...rescue.tables),
  };
  await show({ ...found, restore: commands }, options, () => {
    if (found.changes.length > 0)
      print(
        ...columns([
          ["TIME", ...(cluster.family === "mysql" ? ["GTID"] : ["LSN", "XID"]), "TABLES", "ROWS", "CHANGE"],
          ...found.changes.map(rowOf),
        ]),
      );
    remark(...caveats(found, table, cluster.family));
    if (rescue) print(...advice(session, rescue));
  });
  return EXIT.ok;
}

function rowOf({ at, gtid, xid, tables, rows, statement, operation, undone }: Change): string[] {
  const more = tables.length > 3 ? ` and ${tables.length - 3} more` : "";
  const text = statement && statement.length > 80 ? `${statement.slice(0, 79)}…` : (statement ?? operation);
  return [
    showTime(at),
    gtid,
    ...(xid === undefined ? [] : [`${xid}`]),
    tables.slice(0, 3).join(",") + more,
    String(rows ?? ""),
    undone ? `(undone by a restore) ${text}` : text,
  ];
}

function caveats(found: FoundChanges, table: string | undefined, family: Family): string[] {
  const { changes, minRows, since, until, gaps, stoppedEarly, archivedFrom, archivedTo } = found;
  const ddl = family === "mysql" ? "DDL" : "drop, truncation or altered column";
  const none = `No ${ddl}, and no change of ${minRows} rows or more${table ? `, to ${table}` : ""} since ${showTime(since)}. Try an earlier --since, or a lower --min-rows.`;
  const short = archivedTo ? `The archive ends at ${showTime(archivedTo)}.` : "Nothing has been archived yet.";
  return [
    changes.length === 0 && none,
    ...gaps.map(
      ({ from, to, message }) => `Not searched, ${showTime(from) || "the start"} to ${showTime(to)}: ${message}`,
    ),
    stoppedEarly && `Stopped at the --limit. For older changes, add --until ${stoppedEarly.searchedBackTo}`,
    archivedFrom && archivedFrom > since && `The archive begins at ${showTime(archivedFrom)}.`,
    (archivedTo ?? "") < until && short,
  ].filter((line) => typeof line === "string");
}

function advice(session: Session, { change, tables, whole }: Rescue): string[] {
  return [
    "",
    `To go back to just before the ${change.operation} of ${showTime(change.at)}:`,
    ...(tables ? ["  # Under a new name, while the database keeps serving", `  ${session.command(...tables)}`] : []),
    "  # The whole database, without all that was written since",
    `  ${session.command(...whole)}`,
  ];
}
