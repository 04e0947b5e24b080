import { newRestore } from "../../../shared/api/new-operations.ts";
import { operationDetail } from "../../../shared/api/operation-view.ts";
import type { TargetRequest } from "../../../shared/api/requests.ts";
import type { Database, Family } from "../../../shared/database/database.ts";
import { planPoint, RefusalInOutage } from "../../../shared/database/history/plan.ts";
import { pitrOf, type RestoreTarget, replayTarget } from "../../../shared/database/history/point-plan.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { serverTimelineOf } from "../../../shared/database/lineage.ts";
import { refuseInPlace } from "../../../shared/database/lookup.ts";
import { listBackups, pointOf } from "../../../shared/database/operations/backups.ts";
import { refuseUndoMidway, undoingBackup } from "../../../shared/database/operations/safety-backups.ts";
import { parseCopies } from "../../../shared/engines/copies.ts";
import { parseTables, showCopy, showName } from "../../../shared/engines/mysql/table-name.ts";
import { parseRelation } from "../../../shared/engines/postgres/relation-name.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import type { Pitr } from "../../../shared/recovery/target.ts";
import { badUsage, EXIT, type ExitCode, exitCodeOf } from "../program/exit-codes.ts";
import { findBackedUp, notFound, openSession, parseDatabase, requireBackedUp, type Session } from "../session.ts";
import { confirm } from "../terminal/confirm.ts";
import { describePlan } from "../terminal/describe-plan.ts";
import { remark } from "../terminal/output.ts";
import { type PointOptions, targetOf } from "./point.ts";
import { type OperationOptions, runOperation } from "./run-operation.ts";

export interface RestoreOptions extends OperationOptions, PointOptions {
  table?: string[];
  schema?: string[];
  database?: string;
  replace?: boolean;
  from?: string;
}

/** A name in back-ticks or double quotes may hold an equals sign. */
const RENAMING = /^((?:`[^`]*`|"[^"]*"|[^`"=])+)=(.+)$/s;

export async function restore(named: string, options: RestoreOptions): Promise<ExitCode> {
  const target = targetOf(options);
  const { replace } = options;
  if (replace && !options.table && !options.schema && !options.database)
    throw badUsage("--replace needs --table or --schema. Leave it out to restore the whole database.");

  const session = openSession(options);
  const cluster = await requireBackedUp(session, named);
  const database = cluster.metadata.name;
  const tables = entriesOf(options, cluster.family);
  const copies = tables && checkTables(tables, cluster.family, options);
  if (!tables) refuseInPlace(cluster);
  const source = options.from ? await sourceCluster(session, options.from, cluster) : cluster;
  const { pitr: planned, ...way } = await chooseBackup(session, source, cluster, target, { ...options, table: copies });
  const point = replayTarget(target);
  const pitr = (planned ?? (point && pitrOf(point))) as TargetRequest | undefined;
  const request = { namespace: session.namespace, database, name: options.name, ...way, target: pitr, tables, replace };
  const where = `${session.namespace}/${database} at ${session.server}`;
  const consequence = copies
    ? `This replaces ${copies.join(", ")} of ${where}, which keeps serving. The live tables are kept aside, with all that was written after that point.`
    : `This replaces ALL data of ${where}, and restarts it once.`;
  const onlyAdds = copies && !replace;
  if (onlyAdds) remark(`${database} keeps serving, and gains ${copies.join(", ")}.`);
  const before = onlyAdds ? undefined : () => confirm(database, consequence, options);
  const describe = (ended: KubeObject): string[] => {
    const { phase, message } = operationDetail(ended);
    return [`${phase}: ${copies ? inFlags(message, options) : message}`];
  };
  return runOperation(session, newRestore(request, cluster), options, { before, describe });
}

export function readTable(text: string): { name: string; as?: string } {
  const [, name = text, as] = RENAMING.exec(text) ?? [];
  return { name, as };
}

/** The entries of `spec.tables`, in which `SCHEMA.*` is a schema and `DATABASE.*.*` a database. */
function entriesOf(
  { table = [], schema = [], database }: RestoreOptions,
  family: Family,
): ReturnType<typeof readTable>[] | undefined {
  if (family === "mysql" && database)
    throw badUsage("--database is for PostgreSQL. Name a MySQL database with --schema.");
  const schemaPattern = (name: string): string => {
    if (family === "mysql") return name.endsWith(".*") ? name : `${name}.*`;
    return parseRelation(`${name}.*`, "--schema").short ? `*.${name}.*` : `${name}.*`;
  };
  const whole = (text: string, parts: (name: string) => string): ReturnType<typeof readTable> => {
    const { name, as } = readTable(text);
    return { name: parts(name), as };
  };
  const entries = [
    ...table.map(readTable),
    ...schema.map((text) => whole(text, schemaPattern)),
    ...(database ? [whole(database, (name) => `${name}.*.*`)] : []),
  ];
  return entries.length > 0 ? entries : undefined;
}

/** What the database will get, for people. */
function checkTables(tables: ReturnType<typeof readTable>[], family: Family, options: RestoreOptions): string[] {
  try {
    if (family !== "mysql") {
      parseCopies(family, tables, options.replace);
      return tables.map(({ name, as }) => `${name} ${as ? `as ${as}` : "with _restored after its name"}`);
    }
    return parseTables(tables, options.replace).map((copy) => {
      const [from, to] = showCopy(copy);
      if (options.replace) return from;
      if ("from" in copy || copy.as) return `${from} as ${to}`;
      return `${from}, as ${showName(`${copy.schema}_restored`)}.* if ${showName(copy.schema)} still exists`;
    });
  } catch (error) {
    throw badUsage(inFlags(messageOf(error), options));
  }
}

/** Words a message about a Restore's fields for someone who gave flags. */
export function inFlags(
  message: string,
  { table = [], schema = [] }: Pick<RestoreOptions, "table" | "schema">,
): string {
  const flagOf = (index: number): string => {
    if (index < table.length) return "--table";
    return index < table.length + schema.length ? "--schema" : "--database";
  };
  return message
    .replace(/spec\.tables(?:\[(\d+)\]\.(name|as))?/g, (_, index = "0", part?: string) =>
      part === "as" ? `the name after = in ${flagOf(Number(index))}` : flagOf(Number(index)),
    )
    .replaceAll("set spec.replace", "add --replace")
    .replaceAll("spec.replace", "--replace");
}

/** A cluster that is gone is known by its backups. Its binlogs are then looked for where the target keeps its own. */
async function sourceCluster(session: Session, text: string, target: Database): Promise<Database> {
  const cluster = await findBackedUp(session, text);
  if (cluster) return cluster;
  const { kinds, name } = parseDatabase(text);
  for (const { kind } of kinds) {
    const point = (await listBackups(session.kube, { kind, namespace: session.namespace, name }))
      .map(pointOf)
      .find(Boolean);
    if (point)
      return { ...target, kind, metadata: { ...target.metadata, name, uid: point.database.uid, annotations: {} } };
  }
  throw await notFound(session, kinds, name);
}

/** This machine may be unable to reach the storage. A named backup then goes ahead, since the worker checks it too. */
async function chooseBackup(
  { kube }: Session,
  source: Database,
  into: Database,
  target: RestoreTarget,
  { backup: named, timeline, table }: RestoreOptions,
): Promise<{ backup: string; timeline?: string; plannedOn?: string; pitr?: Pitr }> {
  if (target.type === "undo") await refuseUndoMidway(kube, into);
  const backup =
    target.type === "undo" ? undoingBackup(into, await listBackups(kube, refOf(into))).metadata.name : named;
  try {
    const plan = await planPoint(kube, source, target, { backupName: backup, timeline, into, inPlace: !table });
    remark(...describePlan(table ? { ...plan, leftBehind: undefined } : plan));
    return { backup: plan.backup.name, timeline: plan.timeline, plannedOn: plan.plannedOn, pitr: plan.pitr };
  } catch (error) {
    if (error instanceof RefusalInOutage && error.reason === "TargetPastArchive") {
      // No archiver stores anything during the outage, but the restore reads the rest from the server.
      const plan = await planPoint(kube, source, { type: "latest" }, { backupName: backup, timeline, into });
      const then =
        "The worker reads what came later from the server, and checks the point before it touches the database.";
      remark(`The point lies past the mirror's archive. It starts from backup ${plan.backup.name}. ${then}`);
      return { backup: plan.backup.name, timeline: plan.timeline, plannedOn: plan.plannedOn };
    }
    if (exitCodeOf(error) !== EXIT.noAccess) throw error;
    const cause = `No plan can be made from here: ${messageOf(error)}`;
    if (!backup) throw new Refusal("NoCredentials", `${cause} With --backup NAME, the restore needs no plan.`);
    remark(cause, `It starts from backup ${backup}. The worker checks the request before it touches the database.`);
    return { backup, timeline, plannedOn: serverTimelineOf(into)?.timeline };
  }
}
