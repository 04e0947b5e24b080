import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { DatabaseView, OperationType, OperationView } from "../../../../shared/fleet/views.ts";
import { listOperations } from "../api.ts";
import { PhaseBadge } from "../parts/badge.tsx";
import { Choice } from "../parts/field.tsx";
import { Age } from "../parts/moment.tsx";
import { Empty, Loaded, Notice } from "../parts/states.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { type Named, operationLink } from "../routes.ts";
import { formatDuration, SECOND } from "../time.ts";
import { useResource } from "../use-resource.ts";
import { OPERATION_TYPES, TYPE_WORDS } from "../words.ts";

const LONGEST_LIST = 250;

const TYPES = [
  { value: undefined, title: "All" },
  ...OPERATION_TYPES.map((type) => ({ value: type, title: `${TYPE_WORDS[type]}s` })),
];

const COLUMNS: Column<OperationView>[] = [
  {
    title: "Operation",
    cell: (operation) => (
      <>
        <a class="name" href={operationLink(operation)}>
          {operation.name}
        </a>
        <small>
          {TYPE_WORDS[operation.type]} of {operation.namespace}/{operation.database}
        </small>
      </>
    ),
  },
  { title: "State", cell: (operation) => <PhaseBadge operation={operation} /> },
  { title: "Progress", wide: true, cell: ({ message }) => <span class="clamped">{message}</span> },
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

export function databaseOf({ type, namespace, database }: OperationView): Named {
  return { namespace, name: database, kind: type === "upgrade" ? "PostgresCluster" : "PerconaXtraDBCluster" };
}

/** One database's operations, or the whole fleet's. */
export function OperationList({ database }: { database?: DatabaseView }): VNode {
  const [type, setType] = useState<OperationType>();
  const list = useResource(`${type}`, (signal) => listOperations({ database, type, limit: LONGEST_LIST }, signal), {
    everyMs: ({ items }) => (items.every(hasEnded) ? 10 : 3) * SECOND,
  });
  return (
    <>
      {database?.engine !== "postgres" && (
        <Choice compact label="Type" value={type} onValue={setType} options={TYPES} />
      )}
      <Loaded resource={list} what="the operations">
        {({ items, total }) => (
          <>
            {items.length > 0 ? (
              <Table label="Operations" columns={COLUMNS} items={items} keyOf={({ href }) => href} />
            ) : (
              <Empty title={`No ${type ?? "operation"}s`}>They appear here as soon as they are asked for.</Empty>
            )}
            {total > items.length && (
              <p class="muted">
                These are the newest {items.length} of {total}.
              </p>
            )}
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
          <a href={operationLink(operation)}>{TYPE_WORDS[operation.type]} under way</a>
          {operation.requestedBy && `, for ${operation.requestedBy}`}. {operation.message}
        </p>
      ))}
    </Notice>
  );
}
