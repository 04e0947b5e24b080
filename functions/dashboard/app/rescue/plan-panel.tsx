import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { DatabaseView, RightsView } from "../../../../shared/api/views.ts";
import type { Change } from "../../../../shared/database/history/changes.ts";
import type { PointPlan } from "../../../../shared/database/history/point-plan.ts";
import { formatBytes } from "../../../../shared/format.ts";
import { ofDatabase, type PlanQuery } from "../api.ts";
import { Choice } from "../parts/field.tsx";
import { Moment } from "../parts/moment.tsx";
import { Loaded, Notice } from "../parts/states.tsx";
import { useZone } from "../preferences.ts";
import { formatDuration, SECOND } from "../time.ts";
import { describeChange, describePoint, type Point } from "../timeline/point.ts";
import { useResource } from "../use-resource.ts";
import { counted } from "../words.ts";
import { DatabaseForm } from "./database-form.tsx";
import { TablesForm } from "./tables-form.tsx";
import { TransactionRows } from "./transaction-rows.tsx";
import { UndoRowsForm } from "./undo-rows-form.tsx";

interface Props {
  database: DatabaseView;
  point: Point;
  /** Undefined until the rights are known. */
  rights?: RightsView;
}

export function PlanPanel({ database, point, rights }: Props): VNode {
  const zone = useZone();
  const change = point.type === "change" ? point.change : undefined;
  const allowed = rights?.restore;
  const hasRows = database.engine === "mysql" && change?.kind === "rows" && !change.statement;
  const mayUndo = hasRows && !change.undone && rights?.undo;
  const [chosen, setScope] = useState<"rows" | "tables" | "database">();
  const scope = chosen ?? (mayUndo ? "rows" : harmedBy(change).length > 0 ? "tables" : "database");
  const [keepLater, setKeepLater] = useState(false);
  const skipping = keepLater && scope === "database";
  const query = queryFor(point, skipping);
  const plan = useResource(scope === "rows" ? undefined : JSON.stringify(query), ofDatabase(database, "plan", query), {
    delayMs: point.type === "date" ? 300 : 0,
  });
  const tables = harmedBy(change);
  const [only] = tables.length === 1 ? tables : [];
  const undoOption = {
    value: "rows" as const,
    title: "Undo only these rows",
    detail: "The database keeps serving, and every later write stays.",
  };
  const options = [
    ...(mayUndo ? [undoOption] : []),
    {
      value: "tables" as const,
      title: `Bring back only ${only ?? (tables.length > 1 ? "these tables" : "one table")}`,
      detail: "The database keeps serving, and nothing else changes.",
    },
    {
      value: "database" as const,
      title: "Restore the whole database",
      detail: "It serves until the last step, and then restarts once.",
    },
  ];
  return (
    <>
      <h2>
        {change && (skipping || scope === "rows")
          ? `${skipping ? "Replay everything but" : "Undo"} ${describeChange(change)}`
          : `Go back to ${describePoint(point, zone)}`}
      </h2>
      {change?.statement && <pre class="statement">{change.statement}</pre>}
      {change?.written && (
        <ul class="rules" aria-label="What the transaction wrote">
          {change.written.map(({ operation, rows, table }) => (
            <li key={operation + table}>
              {operation} of {counted(rows, "row")} in {table}
            </li>
          ))}
        </ul>
      )}
      {hasRows && <TransactionRows database={database} change={change} />}
      {scope !== "rows" && (
        <Loaded resource={plan} what="the plan">
          {(data) => <Plan plan={data} gtid={change?.xid ? `transaction ${change.xid}` : change?.gtid} />}
        </Loaded>
      )}
      {allowed === false && <Notice tone="info">Your token may not create Restores in {database.namespace}.</Notice>}
      {allowed && (
        <>
          <Choice label="What to restore" value={scope} onValue={setScope} options={options} />
          {scope === "database" && change && !change.undone && database.engine === "mysql" && (
            <label class="check">
              <input type="checkbox" checked={keepLater} onChange={() => setKeepLater(!keepLater)} />
              Leave out only this change, and replay all that came after it
            </label>
          )}
          {scope === "rows" && change && <UndoRowsForm database={database} change={change} />}
          {scope === "tables" && (
            <TablesForm
              database={database}
              plan={plan.data}
              tables={tables}
              dropped={change?.operation === "DROP TABLE" || change?.operation === "DROP DATABASE"}
            />
          )}
          {scope === "database" && <DatabaseForm key={JSON.stringify(query)} database={database} plan={plan.data} />}
        </>
      )}
    </>
  );
}

/** A change's tables that were there before it. A dropped schema or database comes back as one. */
function harmedBy(change: Change | undefined): string[] {
  const named = change?.tables.filter((name) => !change.created?.includes(name)) ?? [];
  return named.filter((name) => !name.endsWith(".*") || change?.destructive || change?.xid !== undefined);
}

function queryFor(point: Point, skipping: boolean): PlanQuery {
  if (point.type === "latest") return point;
  if (point.type === "date") return { type: "date", date: new Date(point.at).toISOString() };
  if (point.type === "backup") return { type: "backup", backup: point.backup.name };
  const { gtid, timeline } = point.change;
  return skipping ? { type: "skip", gtid } : { type: "transaction", gtid, timeline };
}

function describeReplay(replay: PointPlan["replay"]): string {
  if (!replay?.bytes || replay.transactions === 0) return "None";
  const size = formatBytes(replay.bytes);
  return replay.transactions
    ? `Up to ${counted(replay.transactions, "transaction")}, ${size} of binlogs`
    : `Up to ${size} of WAL`;
}

function Plan({ plan: { backup, replay, estimate, warnings }, gtid }: { plan: PointPlan; gtid?: string }): VNode {
  return (
    <>
      <dl class="pairs">
        <dt>Backup</dt>
        <dd>
          {backup.name}
          <small>
            <Moment at={backup.at} />
            {backup.rawBytes !== undefined && ` · ${formatBytes(backup.rawBytes)}`}
          </small>
        </dd>
        <dt>Replay</dt>
        <dd>
          {describeReplay(replay)}
          {gtid && <small>Without {gtid}</small>}
        </dd>
        <dt>Expected time</dt>
        <dd>
          {estimate ? `About ${formatDuration(estimate.seconds * SECOND)}` : "Unknown until a drill has run"}
          {estimate && (
            <span class="muted">, going by {estimate.basis === "drill" ? "the last drill" : "the sizes"}</span>
          )}
        </dd>
      </dl>
      {warnings.map((warning) => (
        <Notice key={warning} tone="warning">
          {warning}
        </Notice>
      ))}
    </>
  );
}
