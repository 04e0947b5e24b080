import type { Family } from "../../../shared/database/database.ts";
import { type Change, type FoundChanges, findChanges } from "../../../shared/database/history/find.ts";
import { quoted } from "../../../shared/engines/mysql/rows/row-words.ts";
import type { ShownRow } from "../../../shared/engines/mysql/rows/shown-rows.ts";
import { abridged } from "../../../shared/format.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { type KubeOptions, openSession, requireBackedUp, type Session } from "../session.ts";
import { print, remark, show } from "../terminal/output.ts";
import { withProgress } from "../terminal/progress.ts";
import { columns, showTime } from "../terminal/text.ts";
import { readMoment } from "./point.ts";
import { adviseRescue, type Rescue, suspectsAmong } from "./rescue.ts";

export interface FindOptions extends KubeOptions {
  table?: string;
  key?: string;
  since: string;
  until?: string;
  minRows?: number;
  limit?: number;
}

export async function find(database: string, options: FindOptions): Promise<ExitCode> {
  const { table, key, minRows, limit } = options;
  const since = readMoment(options.since, "--since");
  const until = options.until === undefined ? undefined : readMoment(options.until, "--until");
  const session = openSession(options);
  const cluster = await requireBackedUp(session, database);
  const found = await withProgress((progress) => {
    const onProgress = (done: number, total: number): void => progress.update(`Read ${done} of ${total} segments.`);
    return findChanges(session.kube, cluster, { table, key, since, until, minRows, limit, onProgress });
  });
  const suspects = suspectsAmong(found.changes);
  const [only] = suspects.length === 1 ? suspects : [];
  const rescue = only && adviseRescue(database, only, table);
  const command = (words?: string[]): string | undefined => words && session.command(...words);
  const commands = rescue && {
    undo: command(rescue.undo),
    inPlace: command(rescue.inPlace),
    tables: command(rescue.tables),
    replace: command(rescue.replace),
    look: command(rescue.look),
    database: command(rescue.whole),
  };
  await show({ ...found, restore: commands }, options, () => {
    if (found.changes.length > 0)
      print(
        ...columns([
          ["TIME", ...(cluster.family === "mysql" ? ["GTID"] : ["LSN", "XID"]), "TABLES", "ROWS", "CHANGE"],
          ...found.changes.map(rowOf),
        ]),
      );
    remark(...caveats(found, options, cluster.family));
    if (rescue) print(...advice(session, rescue));
    if (suspects.length > 1) print(...choiceAmong(session, database, suspects, table));
  });
  return EXIT.ok;
}

function rowOf({ at, gtid, xid, tables, object, rows, row, statement, operation, undone, undoes }: Change): string[] {
  const more = tables.length > 3 ? ` and ${tables.length - 3} more` : "";
  const text =
    statement && statement.length > 80
      ? `${statement.slice(0, 79)}…`
      : (statement ?? row?.map(inBrief).join("; ") ?? operation);
  return [
    showTime(at),
    gtid,
    ...(xid === undefined ? [] : [`${xid}`]),
    tables.slice(0, 3).join(",") + more || (object ?? ""),
    String(rows ?? ""),
    undone ? `(undone by a restore) ${text}` : undoes ? `(undo of ${abridged(undoes, 60)}) ${text}` : text,
  ];
}

function inBrief({ operation, before, after, changed }: ShownRow): string {
  const values = changed?.map(
    (name) => `${name}: ${abridged(quoted(before?.[name]), 40)} -> ${abridged(quoted(after?.[name]), 40)}`,
  );
  return `${operation} ${values?.join(", ") ?? ""}`.trim();
}

function caveats(found: FoundChanges, { table, key }: FindOptions, family: Family): string[] {
  const { changes, minRows, since, until, gaps, stoppedEarly, archivedFrom, archivedTo } = found;
  const ddl = family === "mysql" ? "DDL" : "drop, truncation or altered column";
  const none = `No ${ddl}, and no change of ${minRows} rows or more${table ? `, to ${table}` : ""} since ${showTime(since)}. Try an earlier --since, or a lower --min-rows.`;
  const short = archivedTo ? `The archive ends at ${showTime(archivedTo)}.` : "Nothing has been archived yet.";
  return [
    key === undefined && changes.length === 0 && none,
    key !== undefined &&
      !changes.some(({ row }) => row) &&
      `No change of a row of ${table} with the key ${key} since ${showTime(since)}. Check the table and the key, or try an earlier --since.`,
    family === "mysql" &&
      table &&
      !changes.some(({ destructive }) => destructive) &&
      "Rows that went by a foreign key's cascade are not in the binlog. If some are missing, search for their parent's table.",
    ...gaps.map(
      ({ from, to, message }) => `Not searched, ${showTime(from) || "the start"} to ${showTime(to)}: ${message}`,
    ),
    stoppedEarly && `Stopped at the --limit. For older changes, add --until ${stoppedEarly.searchedBackTo}`,
    archivedFrom && archivedFrom > since && `The archive begins at ${showTime(archivedFrom)}.`,
    (archivedTo ?? "") < until && short,
  ].filter((line) => typeof line === "string");
}

function advice(session: Session, rescue: Rescue): string[] {
  const { operation, at } = rescue.change;
  return ["", `To go back to just before the ${operation} of ${showTime(at)}:`, ...ways(session, rescue)];
}

/** Only the user knows which it was, so these commands do not run as they are. */
function choiceAmong(session: Session, database: string, suspects: Change[], table: string | undefined): string[] {
  const change = suspects.find(({ kind }) => kind === "rows") ?? (suspects[0] as Change);
  const rescue = adviseRescue(database, { ...change, gtid: "GTID" }, table);
  const see = ["  # Its rows, before and after", `  ${session.command("show", database, "GTID")}`];
  return [
    "",
    `Any of ${suspects.length} changes may be the accident. Pick its GTID, and then:`,
    ...see,
    ...ways(session, rescue),
  ];
}

function ways(session: Session, { undo, inPlace, tables, replace, look, whole }: Rescue): string[] {
  const all: [string, string[] | undefined][] = [
    ["Only these rows, while the database keeps serving. Every later write stays", undo],
    ["Under its own name, with its keys and triggers, while the database keeps serving", inPlace],
    ["Under a new name, while the database keeps serving", tables],
    ["In place of the live table, which is kept aside with what was written to it since", replace],
    ["A read-only copy, from which to take the definition", look],
    ["The whole database, without all that was written since", whole],
  ];
  return all.flatMap(([what, words]) => (words ? [`  # ${what}`, `  ${session.command(...words)}`] : []));
}
