import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RestoreRequest } from "../../../../shared/fleet/requests.ts";
import type { DatabaseView } from "../../../../shared/fleet/views.ts";
import type { PointPlan } from "../../../../shared/history/point-plan.ts";
import { useStart } from "../operations/use-start.ts";
import { ConfirmField } from "../parts/confirm-field.tsx";
import { Field } from "../parts/field.tsx";
import { Icon } from "../parts/icon.tsx";
import { Notice } from "../parts/states.tsx";

interface Props {
  database: DatabaseView;
  /** Nothing can be sent without one. */
  plan?: PointPlan;
}

/** The restore does what was shown, even if a newer backup has come since. It is refused after another restore. */
function requestFor(plan?: PointPlan): Pick<RestoreRequest, "backup" | "target" | "timeline" | "plannedOn"> {
  const { backup, pitr, timeline, plannedOn } = plan ?? {};
  return { backup: backup?.name, target: pitr as RestoreRequest["target"], timeline, plannedOn };
}

export function DatabaseForm({ database, plan }: Props): VNode {
  const [typed, setTyped] = useState("");
  const { busy, error, onSubmit } = useStart("restore", database, { ...requestFor(plan), confirm: typed.trim() });
  return (
    <form class="stack" onSubmit={onSubmit}>
      <Notice tone="warning">
        This replaces all data of {database.namespace}/{database.name}.{" "}
        {plan?.leftBehind && (
          <>
            <strong>Left behind:</strong> {plan.leftBehind.message} The present data is kept as a safety backup, which
            "Undo the last restore" brings back.
          </>
        )}
      </Notice>
      <div class="row fields">
        <ConfirmField name={database.name} value={typed} onValue={setTyped} />
        <button type="submit" class="button danger" disabled={!plan || typed.trim() !== database.name} aria-busy={busy}>
          <Icon name="rewind" />
          Restore the database
        </button>
      </div>
      {error && <Notice tone="critical">{error}</Notice>}
    </form>
  );
}

/** `tables` are those of the change that was picked. Without any, the form asks for one. */
export function TablesForm({ database, plan, tables, dropped }: Props & { tables: string[]; dropped: boolean }): VNode {
  const [rows, setRows] = useState((tables.length > 0 ? tables : [""]).map((name) => ({ name, as: "" })));
  const wanted = rows.map(({ name, as }) => ({ name: name.trim(), as: as.trim() || undefined }));
  const { busy, error, onSubmit } = useStart("restore", database, { ...requestFor(plan), tables: wanted });
  const several = rows.length > 1;
  return (
    <form class="stack" onSubmit={onSubmit}>
      {rows.map((row, index) => (
        <div class="row fields" key={tables[index]}>
          <Field
            label="Table"
            required
            placeholder="shop.orders"
            value={row.name}
            onValue={(name) => setRows(rows.with(index, { ...row, name }))}
          />
          <Field
            label="Under the name"
            placeholder={`${row.name || "shop.orders"}_restored`}
            value={row.as}
            onValue={(as) => setRows(rows.with(index, { ...row, as }))}
          />
        </div>
      ))}
      {dropped && (
        <label class="check">
          <input
            type="checkbox"
            checked={rows.every(({ name, as }) => name === as)}
            onChange={({ currentTarget: { checked } }) =>
              setRows(rows.map(({ name }) => ({ name, as: checked ? name : "" })))
            }
          />
          Use the old name{several && "s"}, so that applications find {several ? "them" : "it"} at once
        </label>
      )}
      {error && <Notice tone="critical">{error}</Notice>}
      <div class="row apart">
        <small>No table is overwritten. Foreign keys and triggers are not copied.</small>
        <button type="submit" class="button primary" disabled={!plan} aria-busy={busy}>
          <Icon name="rewind" />
          Bring back the table{several && "s"}
        </button>
      </div>
    </form>
  );
}
