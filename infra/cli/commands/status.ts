import { archiveLagSeconds } from "../../../shared/api/archive-lag.ts";
import { DATABASE_KINDS, databaseView, isInDoubt, troubleFirst } from "../../../shared/api/database-view.ts";
import { withHoldUp } from "../../../shared/api/freshness.ts";
import { mirrorLagSeconds } from "../../../shared/api/mirror-lag.ts";
import { hasEnded, newestFirst, operationView } from "../../../shared/api/operation-view.ts";
import type { DatabaseView, OperationView } from "../../../shared/api/views.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { policyAmong } from "../../../shared/database/policy.ts";
import { OPERATION_KINDS } from "../../../shared/resources/operations/operation-kinds.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { type KubeOptions, listAll, listDatabases, notFound, openSession, parseDatabase } from "../session.ts";
import { print, remark, show } from "../terminal/output.ts";
import { columns, fromNow, showSeconds, showTime } from "../terminal/text.ts";
import { clusterTables, readClusterStatus } from "./cluster-status.ts";
import { asItStands, livenessReader } from "./read-liveness.ts";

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
const MIRROR_HEADER = ["NAMESPACE", "DATABASE", "MIRROR", "PLACE", "LAG", "LAST BACKUP", "LAST COMMIT", "LOCKED UNTIL"];
const OPERATION_HEADER = ["NAMESPACE", "OPERATION", "KIND", "STATE", "CREATED", "MESSAGE"];

export async function status(named: string | undefined, options: KubeOptions & { check?: boolean }): Promise<ExitCode> {
  const name = named && parseDatabase(named).name;
  const kinds = named?.includes("/") ? parseDatabase(named).kinds.map(({ kind }) => kind) : undefined;
  const isAsked = (kind: string | undefined): boolean => !kinds || !kind || kinds.includes(kind);
  const session = openSession(options);
  const [databases, policies, objects, clusters] = await Promise.all([
    listDatabases(session),
    listAll(session, [backupPolicyKind]),
    listAll(session, OPERATION_KINDS),
    name ? undefined : readClusterStatus(session),
  ]);
  const livenessFor = livenessReader(session.kube, process.env);
  const views = databases
    .filter(({ kind, metadata }) => !name || (metadata.name === name && isAsked(kind)))
    .map((database) => databaseView(database, policyAmong(policies, refOf(database))));
  const items = (await Promise.all(views.map((view) => asItStands(view, livenessFor)))).sort(troubleFirst);
  if (name && items.length === 0) throw await notFound(session, DATABASE_KINDS, name);
  const all = objects.map(operationView).sort(newestFirst);
  const listed = name
    ? all.filter(({ database, databaseKind }) => database === name && isAsked(databaseKind)).slice(0, RECENT_OPERATIONS)
    : all.filter((operation) => !hasEnded(operation));
  const operations = await Promise.all(
    listed.map(async (operation) => {
      const judged = views.find(({ namespace, protection }) => protection && namespace === operation.namespace);
      return judged && !hasEnded(operation)
        ? withHoldUp(operation, await livenessFor(judged.protection?.installation))
        : operation;
    }),
  );

  const tables = clusters ? clusterTables(clusters) : [];
  await show({ items, operations, ...(tables.length > 0 && clusters) }, options, () => {
    const placed = (rows: string[][]): string[] =>
      columns(options.allNamespaces ? rows : rows.map((row) => row.slice(1)));
    if (items.length === 0 && tables.length === 0)
      return remark(`No databases found${options.allNamespaces ? "" : ` in namespace ${session.namespace}`}.`);
    const mirrors = items.flatMap(mirrorRows);
    const blocks = [
      items.length > 0 ? placed([DATABASE_HEADER, ...items.map(databaseRow)]) : [],
      items.flatMap((item) => notesOn(item, Boolean(name))),
      mirrors.length > 0 ? placed([MIRROR_HEADER, ...mirrors]) : [],
      operations.length > 0 ? placed([OPERATION_HEADER, ...operations.map(operationRow)]) : [],
      ...tables.map(placed),
    ];
    print(...blocks.flatMap((lines) => (lines.length > 0 ? ["", ...lines] : [])).slice(1));
  });
  const troubled = items.some((view) => view.health === "critical" || view.health === "warning" || isInDoubt(view));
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
    lag === undefined ? (view.archiving && protection ? "unknown" : "") : showSeconds(lag),
    drill ? `${drill.passed ? "passed" : "FAILED"} ${fromNow(drill.at)}` : "",
    nextRun
      ? `${nextRun.action.toLowerCase()} ${view.stale && Date.parse(nextRun.at) < Date.now() ? "was due " : ""}${fromNow(nextRun.at)}`
      : "",
  ];
}

function mirrorRows({ namespace, name, protection, stale }: DatabaseView): string[][] {
  return (protection?.mirrors ?? []).map((mirror) => [
    namespace,
    name,
    mirror.name,
    mirror.url ?? "",
    stale ? "unknown" : showSeconds(mirrorLagSeconds(mirror, new Date())),
    fromNow(mirror.lastBackup?.at),
    fromNow(mirror.lastCommitAt),
    mirror.lockedUntil ? showTime(mirror.lockedUntil) : "",
  ]);
}

function notesOn(view: DatabaseView, inFull: boolean): string[] {
  const { name, health, problem, protection, stale } = view;
  const { restorableFrom: from, restorableUntil: until } = protection ?? {};
  return [
    ...(problem && (inFull || health !== "unknown" || isInDoubt(view)) ? [`${name}: ${problem}`] : []),
    ...(stale && stale !== problem ? [`${name}: ${stale}`] : []),
    ...(inFull && from && until && !isInDoubt(view)
      ? [`${name} can be restored from ${showTime(from)} to ${showTime(until)}.`]
      : []),
    ...(inFull ? (protection?.locks ?? []) : []).flatMap(({ storage, lockedUntil }) =>
      lockedUntil ? `${name} is locked in storage ${storage} until ${showTime(lockedUntil)}.` : [],
    ),
  ];
}

function operationRow({ namespace, name, kind, state, dryRun, cancelled, created, message }: OperationView): string[] {
  return [
    namespace,
    name,
    dryRun ? `${kind} (dry run)` : kind,
    cancelled ? "Cancelled" : state,
    fromNow(created),
    message,
  ];
}
