import type { VNode } from "preact";
import { describeConflict, quoted, showKey } from "../../../../shared/engines/mysql/rows/row-words.ts";
import { ofOperation } from "../api.ts";
import { Loaded } from "../parts/states.tsx";
import { Name, Table } from "../parts/table.tsx";
import type { OperationName } from "../routes.ts";
import { useResource } from "../use-resource.ts";
import { counted } from "../words.ts";

/** The rows that an ended undo found changed since. Whoever may not see row values sees nothing. */
export function Conflicts({ undo }: { undo: OperationName }): VNode | null {
  const conflicts = useResource(undo.name, ofOperation(undo, "conflicts"));
  if (conflicts.error?.status === 403 || conflicts.data?.total === 0) return null;
  return (
    <Loaded resource={conflicts} what="the conflicts">
      {({ items, total }) => (
        <section class="row-values" aria-label="Rows in conflict">
          <Table
            label="Conflicts"
            page={5}
            items={[...items.entries()]}
            keyOf={([at]) => `${at}`}
            columns={[
              {
                title: "Row",
                cell: ([, { table, key }]) => (
                  <Name name={showKey({ key: Object.keys(key), before: key })}>{table}</Name>
                ),
              },
              {
                title: "Conflict",
                cell: ([, one]) => `${describeConflict(one)}${one.overwritten ? " (overwrite)" : ""}`,
              },
              {
                title: "Later values",
                cell: ([, { columns }]) =>
                  columns?.map(({ name, now }) => (
                    <div key={name}>
                      <span class="muted">{name}</span> <code>{quoted(now)}</code>
                    </div>
                  )),
              },
            ]}
          />
          {total > items.length && (
            <p class="muted">
              And {counted(total - items.length, "more row")}. <code>refloat show DATABASE undo/{undo.name}</code> lists
              all.
            </p>
          )}
        </section>
      )}
    </Loaded>
  );
}
