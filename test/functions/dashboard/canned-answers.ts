import { databaseViewSchema, operationDetailSchema } from "../../../shared/api/views.ts";
import { foundChangesSchema } from "../../../shared/database/history/changes.ts";
import { pointPlanSchema } from "../../../shared/database/history/point-plan.ts";
import { historySchema } from "../../../shared/database/history/timeline.ts";
import { retentionPreviewSchema } from "../../../shared/database/retention/preview.ts";

/* A fleet in states that take a real one days to reach. Every answer passes the API's own schema. */

const START = Date.now();
const ago = (minutes: number) => new Date(START - minutes * 60_000).toISOString();
const [OLD, NEW] = ["3e11fa47-71ca-11e1-9e33-c80aa9429562", "8a94f357-aab4-11df-86ab-c80aa9429563"];

/** Ends every text that the user or the database chose. It would make an element, if it were taken for markup. */
export const MARKUP = '<img id="injected" src="x" onerror="alert(1)">';

export function cannedAnswers(suffix = "") {
  const proof = { passed: true, at: ago(310), drill: "weekly", backup: "nightly-2", reason: "Passed", message: "" };
  const database = (namespace: string, name: string, more: object = {}, protection: object = {}) =>
    databaseViewSchema.parse({
      ...{ kind: "PerconaXtraDBCluster", namespace, name, href: `${namespace}/${name}`, engine: "mysql" },
      ...{ version: "8.4.2", state: "ready", health: "ok", backedUp: true, archiving: true, storages: ["s3", "azure"] },
      nextRun: { name: "nightly", action: "Backup", at: ago(-200) },
      protection: {
        ...{ status: "True", reason: "Protected", message: "", schedules: [], lastDrill: proof, archiveRead: true },
        lastBackup: { kind: "Backup", name: "nightly-3", at: ago(150) },
        ...protection,
      },
      ...more,
    });
  const stalled = `Binlogs are not being archived: s3://backups refused the credentials in Secret "s3".${suffix}`;
  const databases = [
    database("billing", "ledger", { health: "critical", problem: stalled }, { archiveStalledSince: ago(47) }),
    database("search", `catalog${suffix}`, { health: "warning", problem: "Schedule hourly: its storage is unknown." }),
    database("data", "hippo", {
      ...{
        kind: "PostgresCluster",
        engine: "postgres",
        version: "14",
        health: "unknown",
        backedUp: false,
        archiving: false,
      },
      problem: "Refloat upgrades this database, and does not back it up.",
    }),
    database("shop", "store", { policy: "store" }),
    ...Array.from({ length: 996 }, (_, index) => database(`team-${index % 40}`, `db-${index}`)),
  ];

  const backup = (name: string, minutes: number, timeline?: string, more: object = {}) => ({
    ...{ kind: "Backup", name, state: "Succeeded", at: ago(minutes), good: true, held: false, storageName: "s3" },
    ...{ timeline, ...more },
  });
  const history = historySchema.parse({
    archiving: true,
    backups: [
      backup("nightly-3", 150, NEW),
      backup("by-hand", 230, undefined, { state: "Failed", good: false, problem: `The bucket is full.${suffix}` }),
      backup("nightly-2", 520, NEW, { drill: proof, held: true }),
      backup("nightly-1", 1300, OLD, { abandoned: true }),
    ],
    timelines: [
      {
        id: OLD,
        current: false,
        began: "Initialized",
        leftBehind: false,
        startedAt: ago(1300),
        seenAt: ago(705),
        ranges: [{ from: ago(1300), until: ago(705) }],
        gaps: [],
      },
      {
        ...{ id: NEW, current: true, began: "Restored", leftBehind: false, startedAt: ago(700), seenAt: ago(0) },
        fork: { parent: OLD, position: `${OLD}:1-900`, parentTime: ago(830), skipped: "" },
        ranges: [
          { from: ago(700), until: ago(330) },
          { from: ago(150), until: ago(0) },
        ],
        gaps: [{ from: ago(330), until: ago(150), missing: `${NEW}:1042-1057` }],
      },
    ],
  });

  const change = (minutes: number, operation: string, table: string, more: object = {}) => ({
    ...{ at: ago(minutes), gtid: `${NEW}:${5000 - minutes}`, kind: "ddl", operation, tables: [table], timeline: NEW },
    ...{ destructive: /DROP|DELETE|TRUNCATE/.test(operation), statement: `${operation} ${table}${suffix}`, ...more },
  });
  const changes = foundChangesSchema.parse({
    ...{ since: ago(1440), until: ago(0), archivedTo: ago(0), minRows: 100, gaps: [] },
    changes: [
      change(42, "DROP TABLE", "shop.orders"),
      change(48, "CREATE INDEX", "shop.customers"),
      change(400, "DELETE", `shop.sessions${suffix}`, { kind: "rows", rows: 18_240, statement: undefined }),
      change(610, "ALTER TABLE", "shop.products"),
      change(829, "TRUNCATE", "shop.carts", { timeline: OLD, gtid: `${OLD}:901`, undone: true }),
    ],
  });

  const plan = (query: URLSearchParams) =>
    pointPlanSchema.parse({
      target: "",
      backup: { kind: "Backup", name: "nightly-3", at: ago(150), rawBytes: 13e9, storedBytes: 3e9 },
      pitr: query.get("type") === "backup" ? undefined : Object.fromEntries(query),
      timeline: NEW,
      replay: { segments: 108, bytes: 48e6, transactions: 41_877 },
      estimate: { seconds: 260, basis: "drill" },
      otherTimelines: [],
      tables: ["shop.customers", "shop.orders"],
      warnings: suffix ? [suffix] : [],
    });

  const operation = (type: string, name: string, more: object) =>
    operationDetailSchema.parse({
      ...{ kind: type.replace(/./, (first) => first.toUpperCase()), type, namespace: "shop", name, href: name },
      ...{ database: "store", created: ago(2), cancellable: false, cancelling: false, steps: [] },
      ...{ databaseKind: type === "upgrade" ? undefined : "PerconaXtraDBCluster" },
      ...{ engine: "mysql", dryRun: false, cancelled: false, ...more },
    });
  const step = (title: string, state: string, more: object = {}) => ({ name: title, title, state, ...more });
  const operations = [
    operation("restore", "store-restore-1", {
      ...{ phase: "Running", state: "Restoring", cancellable: true, requestedBy: `dana${suffix}` },
      summary: `Restore the database from nightly-3 to just before transaction ${NEW}:4958`,
      message: `Downloaded 7.4 GiB of 12.1 GiB. The database keeps serving.${suffix}`,
      steps: [
        step("Check the request", "done", { seconds: 1 }),
        step("Download and replay", "running", { since: ago(1.9) }),
        ...["Stop the database", "Swap the data", "Start the database"].map((title) => step(title, "pending")),
      ],
    }),
    operation("upgrade", "hippo-upgrade-1", {
      ...{ namespace: "data", database: "hippo", phase: "Failed", state: "Failed", completed: ago(1) },
      ...{ engine: "postgres", dryRun: true },
      summary: "Rehearse an upgrade from PostgreSQL 14 to 18",
      message: `The upgrade is blocked.${suffix}`,
      steps: [step("Wait for permission", "done"), step("Rehearse", "failed", { seconds: 41 })],
      rehearsal: {
        downtimeSeconds: 75,
        findings: [
          { check: "Collations", severity: "warning", problem: "Two indexes must be rebuilt.", mend: "Run REINDEX." },
          { check: "Extensions", severity: "blocker", problem: `adminpack is gone in 18.${suffix}`, mend: "Drop it." },
        ],
      },
    }),
  ];
  const events = [
    { at: ago(2), type: "Normal", reason: "Staging", message: "Restoring beside the live data." },
    { at: ago(1), type: "Warning", reason: "Retrying", message: `The storage timed out.${suffix}` },
  ];
  const logs = [{ task: "stage-store-restore-1", lines: ["Reading the manifest", `Part 930 of 1549${suffix}`] }];

  const verdict = (name: string, keep: boolean, message: string) => ({
    type: "Backup",
    name,
    keep,
    reason: "Rule",
    message,
    at: ago(1300),
    bytes: 3e9,
  });
  const retention = retentionPreviewSchema.parse({
    database: { kind: "PerconaXtraDBCluster", namespace: "shop", name: "store" },
    ...{ at: ago(0), rules: ["every second of the last 7d"], dryRun: false, problems: [] },
    items: [
      verdict("nightly-1", true, "The window begins from it."),
      verdict("nightly-0", false, `It is older than the window.${suffix}`),
    ],
  });
  const check = {
    ...{ kind: "MachineHealthCheck", namespace: "fleet", name: "pool", cluster: "east", health: "critical" },
    ...{ healthy: 1, machines: 3, remediationsAllowed: 0, problem: `${"A machine is down. ".repeat(60)}The end.` },
  };
  return { check, databases, history, changes, plan, operations, events, logs, retention };
}
