import type { VNode } from "preact";
import type { Change } from "../../../../shared/database/history/changes.ts";
import { quoted, showKey } from "../../../../shared/engines/mysql/rows/row-words.ts";
import type { ShownRow } from "../../../../shared/engines/mysql/rows/shown-rows.ts";
import { ofDatabase } from "../api.ts";
import { Loaded } from "../parts/states.tsx";
import { Name, Table } from "../parts/table.tsx";
import type { Named } from "../routes.ts";
import { useResource } from "../use-resource.ts";
import { counted } from "../words.ts";

const MOST_ROWS = 200;

/** What a transaction did, row by row. After a search for a key, that row comes first. */
export function TransactionRows({ database, change }: { database: Named; change: Change }): VNode {
  const { gtid, timeline, row: searched = [] } = change;
  const shown = useResource(
    `${timeline}/${gtid}`,
    ofDatabase(database, "transaction", { gtid, timeline, limit: MOST_ROWS }),
  );
  const isSearched = (row: ShownRow): boolean => searched.some((one) => JSON.stringify(one) === JSON.stringify(row));
  return (
    <Loaded resource={shown} what="the rows">
      {({ rows, more }) => (
        <section class="row-values" aria-label="The transaction's rows">
          <Table
            label="Rows"
            page={5}
            items={[...[...searched, ...rows.filter((row) => !isSearched(row))].entries()]}
            keyOf={([at]) => `${at}`}
            columns={[
              {
                title: "Row",
                cell: ([, row]) => <Name name={showKey(row) || row.table}>{`${row.operation} in ${row.table}`}</Name>,
              },
              { title: "Before", cell: ([, row]) => <Values values={row.before} names={row.changed} /> },
              { title: "After", cell: ([, row]) => <Values values={row.after} names={row.changed} /> },
            ]}
          />
          {more > 0 && <p class="muted">And {counted(more, "more row")}, which an undo takes too.</p>}
        </section>
      )}
    </Loaded>
  );
}

function Values({
  values,
  names = Object.keys(values ?? {}),
}: {
  values?: ShownRow["before"];
  names?: string[];
}): VNode {
  if (!values) return <span class="muted">No row</span>;
  return (
    <>
      {names.map((name) => (
        <div key={name}>
          <span class="muted">{name}</span> <code>{quoted(values[name])}</code>
        </div>
      ))}
    </>
  );
}
