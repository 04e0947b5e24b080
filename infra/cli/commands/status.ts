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

const RECENT_OPERATIONS = 10;

export async function status(name: string | undefined, options: KubeOptions & { check?: boolean }): Promise<ExitCode> {
  const session = openSession(options);
  const [databases, policies, objects] = await Promise.all([
    listAll<DatabaseObject>(session, DATABASE_KINDS),
    listAll(session, [backupPolicyKind]),
    listAll(session, OPERATION_KINDS),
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

  await show({ items, operations }, options, () => {
    const placed = (rows: string[][]): string[] =>
      columns(options.allNamespaces ? rows : rows.map((row) => row.slice(1)));
    if (items.length === 0)
      return remark(`No databases found${options.allNamespaces ? "" : ` in namespace ${session.namespace}`}.`);
    const header = [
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
    print(...placed([header, ...items.map(databaseRow)]));
    const notes = items.flatMap((item) => notesOn(item, Boolean(name)));
    if (notes.length > 0) print("", ...notes);
    if (operations.length > 0)
      print(
        "",
        ...placed([["NAMESPACE", "OPERATION", "KIND", "STATE", "CREATED", "MESSAGE"], ...operations.map(operationRow)]),
      );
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
