import type { VNode } from "preact";
import type { DatabaseView, OperationView } from "../../../../shared/api/views.ts";
import { listOperations, type OperationsQuery } from "../api.ts";
import { PhaseBadge } from "../parts/badge.tsx";
import { Select } from "../parts/field.tsx";
import { Age } from "../parts/moment.tsx";
import { PAGE, Pager } from "../parts/pager.tsx";
import { Said } from "../parts/said.tsx";
import { Search } from "../parts/search.tsx";
import { Empty, Loaded, Notice } from "../parts/states.tsx";
import { type Column, Name, Table } from "../parts/table.tsx";
import { type Named, operationLink } from "../routes.ts";
import { formatDuration, SECOND } from "../time.ts";
import { useKept } from "../use-kept.ts";
import { useResource } from "../use-resource.ts";
import { OPERATION_TYPES, TYPE_WORDS, typeWord } from "../words.ts";

type Filter = Pick<OperationsQuery, "type" | "phase"> & { search: string; offset: number };

const TYPES: { value: Filter["type"]; title: string }[] = [
  { value: undefined, title: "All types" },
  ...OPERATION_TYPES.map((type) => ({ value: type, title: `${TYPE_WORDS[type]}s` })),
  { value: "rehearsal", title: "Rehearsals" },
];
const PHASES = [undefined, "Pending", "Running", "Succeeded", "Failed"].map((value) => ({
  value,
  title: value ?? "Any state",
}));

const COLUMNS: Column<OperationView>[] = [
  {
    title: "Operation",
    cell: (operation) => (
      <Name name={operation.name} href={operationLink(operation)}>
        {typeWord(operation)} of {operation.namespace}/{operation.database}
      </Name>
    ),
  },
  { title: "State", cell: (operation) => <PhaseBadge operation={operation} /> },
  { title: "Progress", wide: true, cell: ({ message }) => <Said>{message}</Said> },
  { title: "Started", cell: ({ created }) => <Age at={created} /> },
  {
    title: "Took",
    cell: ({ created, completed }) =>
      completed ? formatDuration(Date.parse(completed) - Date.parse(created)) : <span class="muted">–</span>,
  },
];

export function hasEnded({ phase }: OperationView): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

export function databaseOf({ type, namespace, database, databaseKind }: OperationView): Named {
  return { namespace, name: database, kind: type === "upgrade" ? "PostgresCluster" : databaseKind };
}

/** One database's operations, or the whole fleet's. */
export function OperationList({ database }: { database?: DatabaseView }): VNode {
  const [filter, setFilter] = useKept<Filter>(`operations/${database?.href}`, { search: "", offset: 0 });
  const { type, phase, search, offset } = filter;
  const narrow = (change: Partial<Filter>): void => setFilter({ ...filter, offset: 0, ...change });
  const list = useResource(
    JSON.stringify(filter),
    (signal) => listOperations({ ...filter, database, limit: PAGE }, signal),
    {
      everyMs: ({ items }) => (items.every(hasEnded) ? 10 : 3) * SECOND,
      delayMs: search ? 200 : 0,
    },
  );
  const isOfPostgres = (value: Filter["type"]): boolean => value === "upgrade" || value === "rehearsal";
  const types = TYPES.filter(
    ({ value }) => !value || !database || (isOfPostgres(value) ? database.engine === "postgres" : database.backedUp),
  );
  return (
    <>
      <div class="row">
        <Search
          label="Search the operations"
          placeholder="Name, database or message"
          value={search}
          onValue={(text) => narrow({ search: text })}
        />
        <Select label="Type" value={type} options={types} onValue={(next) => narrow({ type: next })} />
        <Select label="State" value={phase} options={PHASES} onValue={(next) => narrow({ phase: next })} />
      </div>
      <Loaded resource={list} what="the operations">
        {({ items, total }) => (
          <>
            {items.length > 0 && (
              <Table label="Operations" columns={COLUMNS} items={items} keyOf={({ href }) => href} />
            )}
            {total === 0 &&
              (phase || search ? (
                <Empty title="No operation matches">Change the search or the state.</Empty>
              ) : (
                <Empty title={`No ${type ?? "operation"}s`}>They appear here as soon as they are asked for.</Empty>
              ))}
            <Pager offset={offset} total={total} onOffset={(next) => narrow({ offset: next })} />
          </>
        )}
      </Loaded>
    </>
  );
}

/** Tells whoever opens a database that someone is already working on it. */
export function UnderWay({ database }: { database: DatabaseView }): VNode | null {
  const list = useResource("under-way", (signal) => listOperations({ database, limit: 5 }, signal), {
    everyMs: 10 * SECOND,
  });
  const running = list.data?.items.filter((operation) => !hasEnded(operation)) ?? [];
  if (running.length === 0) return null;
  return (
    <Notice tone="info">
      {running.map((operation) => (
        <p key={operation.href}>
          <a href={operationLink(operation)}>{typeWord(operation)} under way</a>
          {operation.requestedBy && `, for ${operation.requestedBy}`}. <Said>{operation.message}</Said>
        </p>
      ))}
    </Notice>
  );
}
