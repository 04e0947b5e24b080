import { policyAmong, refOf } from "../../../shared/database/policy.ts";
import { archiveLagSeconds } from "../../../shared/fleet/archive-lag.ts";
import {
  DATABASE_KINDS,
  type DatabaseObject,
  databaseView,
  troubleFirst,
} from "../../../shared/fleet/database-view.ts";
import { hasEnded, newestFirst, operationView } from "../../../shared/fleet/operation-view.ts";
import type { DatabaseView, OperationView } from "../../../shared/fleet/views.ts";
import { backupPolicyKind } from "../../../shared/resources/backup-policy.ts";
import { OPERATION_KINDS } from "../../../shared/resources/operation-kinds.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { type KubeOptions, listAll, notFound, openSession } from "../session.ts";
import { print, remark, show } from "../terminal/output.ts";
import { columns, fromNow, showSeconds, showTime } from "../terminal/text.ts";
import { clusterTables, readClusterStatus } from "./cluster-status.ts";

const RECENT_OPERATIONS = 10;
const DATABASE_HEADER = [
  "NAMESPACE",
  "NAME",
  "ENGINE",
  "STATE",
  "HEALTH",
  "LAST BACKUP",
  "ARCHIVE LAG",
  "LAST DRILL",
  "NEXT RUN",
];
const OPERATION_HEADER = ["NAMESPACE", "OPERATION", "KIND", "STATE", "CREATED", "MESSAGE"];

export async function status(name: string | undefined, options: KubeOptions & { check?: boolean }): Promise<ExitCode> {
  const session = openSession(options);
  const [databases, policies, objects, clusters] = await Promise.all([
    listAll<DatabaseObject>(session, DATABASE_KINDS),
    listAll(session, [backupPolicyKind]),
    listAll(session, OPERATION_KINDS),
    name ? undefined : readClusterStatus(session),
  ]);
  const items = databases
    .filter(({ metadata }) => !name || metadata.name === name)
    .map((database) => databaseView(database, policyAmong(policies, refOf(database))))
    .sort(troubleFirst);
  if (name && items.length === 0) throw await notFound(session, DATABASE_KINDS, name);
  const all = objects.map(operationView).sort(newestFirst);
  const operations = name
    ? all.filter(({ database }) => database === name).slice(0, RECENT_OPERATIONS)
    : all.filter((operation) => !hasEnded(operation));

  const tables = clusters ? clusterTables(clusters) : [];
  await show({ items, operations, ...(tables.length > 0 && clusters) }, options, () => {
    const placed = (rows: string[][]): string[] =>
      columns(options.allNamespaces ? rows : rows.map((row) => row.slice(1)));
    if (items.length === 0 && tables.length === 0)
      return remark(`No databases found${options.allNamespaces ? "" : ` in namespace ${session.namespace}`}.`);
    const blocks = [
      items.length > 0 ? placed([DATABASE_HEADER, ...items.map(databaseRow)]) : [],
      items.flatMap((item) => notesOn(item, Boolean(name))),
      operations.length > 0 ? placed([OPERATION_HEADER, ...operations.map(operationRow)]) : [],
      ...tables.map(placed),
    ];
    print(...blocks.flatMap((lines) => (lines.length > 0 ? ["", ...lines] : [])).slice(1));
  });
  const troubled = items.some(({ health }) => health === "critical" || health === "warning");
  return options.check && troubled ? EXIT.failed : EXIT.ok;
}

function databaseRow(view: DatabaseView): string[] {
  const { namespace, name, engine, version = "", state, health, protection, nextRun } = view;
  const lag = archiveLagSeconds(view, new Date());
  const drill = protection?.lastDrill;
  return [
    namespace,
    name,
    `${engine} ${version}`.trim(),
    state,
    health,
    fromNow(protection?.lastBackup?.at),
    lag === undefined ? "" : showSeconds(lag),
    drill ? `${drill.passed ? "passed" : "FAILED"} ${fromNow(drill.at)}` : "",
    nextRun ? `${nextRun.action.toLowerCase()} ${fromNow(nextRun.at)}` : "",
  ];
}

function notesOn({ name, health, problem, protection }: DatabaseView, inFull: boolean): string[] {
  const { restorableFrom: from, restorableUntil: until } = protection ?? {};
  return [
    ...(problem && (inFull || health !== "unknown") ? [`${name}: ${problem}`] : []),
    ...(inFull && from && until ? [`${name} can be restored from ${showTime(from)} to ${showTime(until)}.`] : []),
  ];
}

function operationRow({ namespace, name, kind, state, created, message }: OperationView): string[] {
  return [namespace, name, kind, state, fromNow(created), message];
}
