import type { VNode } from "preact";
import { useId, useState } from "preact/hooks";
import type { DatabaseView } from "../../../../shared/api/views.ts";
import type { PointPlan } from "../../../../shared/database/history/point-plan.ts";
import { useStart } from "../operations/use-start.ts";
import { ConfirmField } from "../parts/confirm-field.tsx";
import { Field } from "../parts/field.tsx";
import { Icon } from "../parts/icon.tsx";
import { Notice } from "../parts/states.tsx";
import { requestFor } from "./database-form.tsx";

interface Props {
  database: DatabaseView;
  /** Nothing can be sent without a plan. */
  plan?: PointPlan;
  /** The tables that the picked change harmed. Without any, the form asks for one. */
  tables: string[];
  /** The tables were dropped, so their names are free. */
  dropped: boolean;
}

interface Row {
  id: number;
  name: string;
  as: string;
}

const bare = (name: string): string => name.trim().replaceAll("`", "").toLowerCase();

export function TablesForm({ database, plan, tables, dropped }: Props): VNode {
  const [edited, setRows] = useState<Row[]>();
  const rows = edited ?? (tables.length > 0 ? tables : [""]).map((name, id) => ({ id, name, as: "" }));
  const [replace, setReplace] = useState(false);
  const [typed, setTyped] = useState("");
  const wanted = rows.map(({ name, as }) => ({ name: name.trim(), as: (!replace && as.trim()) || undefined }));
  const replacing = replace && { replace, confirm: typed.trim() };
  const { busy, error, onSubmit } = useStart("restore", database, {
    ...requestFor(plan),
    tables: wanted,
    ...replacing,
  });
  const isSchema = (name: string): boolean => database.engine === "mysql" && name.trim().endsWith(".*");
  const listId = useId();
  const existing = plan?.tables && new Set(plan.tables.map(bare));
  const several = rows.length > 1;
  return (
    <form class="stack" onSubmit={onSubmit}>
      {rows.map((row, index) => (
        <div key={row.id}>
          <div class="row fields">
            <Field
              label="Table"
              required
              placeholder="shop.orders"
              list={listId}
              value={row.name}
              onValue={(name) => setRows(rows.with(index, { ...row, name }))}
            />
            {!replace && (
              <Field
                label="Under the name"
                placeholder={isSchema(row.name) ? "Its own, if that is free" : `${row.name || "shop.orders"}_restored`}
                value={row.as}
                onValue={(as) => setRows(rows.with(index, { ...row, as }))}
              />
            )}
            {several && (
              <button type="button" class="button" onClick={() => setRows(rows.toSpliced(index, 1))}>
                Remove<span class="unseen"> {row.name || `row ${index + 1}`}</span>
              </button>
            )}
          </div>
          {existing &&
            /\../.test(row.name) &&
            database.engine === "mysql" &&
            !isSchema(row.name) &&
            !existing.has(bare(row.name)) && (
              <small class="bad">The database had no table {row.name} at that point.</small>
            )}
        </div>
      ))}
      <datalist id={listId}>
        {plan?.tables?.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <div class="row">
        <button
          type="button"
          class="link"
          onClick={() => setRows([...rows, { id: Math.max(...rows.map(({ id }) => id)) + 1, name: "", as: "" }])}
        >
          Add a table
        </button>
      </div>
      {dropped && (
        <label class="check">
          <input
            type="checkbox"
            checked={rows.every(({ name, as }) => name && name === as)}
            onChange={({ currentTarget: { checked } }) =>
              setRows(rows.map((row) => ({ ...row, as: checked ? row.name : "" })))
            }
          />
          Use the old name{several && "s"}, so that applications find {several ? "them" : "it"} at once
        </label>
      )}
      {!dropped && database.engine === "mysql" && (
        <label class="check">
          <input type="checkbox" checked={replace} onChange={() => setReplace(!replace)} />
          Put {several ? "them" : "it"} in place of the live {several ? "ones" : "one"}
        </label>
      )}
      {replace && <ConfirmField name={database.name} value={typed} onValue={setTyped} />}
      {error && <Notice tone="critical">{error}</Notice>}
      <div class="row apart">
        <small>
          {replace
            ? "What is live now, with all later writes to it, is moved to another schema."
            : "No table is overwritten."}
          {database.engine === "mysql" && " Only under its old name does one get its foreign keys and triggers."}
        </small>
        <button
          type="submit"
          class="button primary"
          disabled={!plan || (replace && typed.trim() !== database.name)}
          aria-busy={busy}
        >
          <Icon name="rewind" />
          Bring back the table{several && "s"}
        </button>
      </div>
    </form>
  );
}
