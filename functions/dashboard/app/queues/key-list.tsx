import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { KeyState, KeyList as Keys } from "../../../../shared/api/queue-views.ts";
import { ofQueues, runKey } from "../api.ts";
import { Choice } from "../parts/field.tsx";
import { Age } from "../parts/moment.tsx";
import { PAGE, Pager } from "../parts/pager.tsx";
import { Said } from "../parts/said.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { SECOND } from "../time.ts";
import { useKept } from "../use-kept.ts";
import { useResource } from "../use-resource.ts";
import { useSubmit } from "../use-submit.ts";
import { counted, KEY_STATE_WORDS } from "../words.ts";

type Key = Keys["items"][number];

const STATES = Object.keys(KEY_STATE_WORDS) as KeyState[];
const TIME_TITLES: Record<KeyState, string> = {
  failing: "Last try",
  waiting: "Queued",
  active: "Started",
  delayed: "Due",
};

export function KeyList({ queue, counts }: { queue: string; counts?: Record<KeyState, number> }): VNode {
  const first = STATES.find((one) => counts?.[one]) ?? "waiting";
  const [{ state, offset }, setView] = useKept(`keys/${queue}`, { state: first, offset: 0 });
  const list = useResource(counts && `${state}/${offset}`, ofQueues("keys", { queue, state, offset, limit: PAGE }), {
    everyMs: 3 * SECOND,
  });
  if (!counts) return <Empty title="There is no such queue" />;
  const columns: Column<Key>[] = [
    {
      title: "Key",
      wide: true,
      cell: ({ kind, namespace, name, error, tries = 0 }) => (
        <>
          <span class="name">
            {kind} {namespace}/{name}
          </span>
          {error && (
            <p>
              <Said>{error}</Said> <span class="muted">({counted(tries, "failure")} in a row)</span>
            </p>
          )}
        </>
      ),
    },
    { title: TIME_TITLES[state], cell: ({ at }) => <Age at={at} /> },
    { title: "Action", cell: (key) => key.mayRun && <RunNow queue={queue} item={key} /> },
  ];
  const options = STATES.map((value) => ({ value, title: `${KEY_STATE_WORDS[value]} ${counts[value]}` }));
  return (
    <>
      <Choice
        compact
        label="State"
        value={state}
        onValue={(next) => setView({ state: next, offset: 0 })}
        options={options}
      />
      <Loaded resource={list} what="the keys">
        {({ items, total }) => (
          <>
            <Table
              label="Keys"
              columns={columns}
              items={items}
              keyOf={({ kind, namespace, name, at }) => [kind, namespace, name, state === "delayed" && at].join("/")}
            >
              <Empty title={`No key is ${state}`} />
            </Table>
            <Pager offset={offset} total={total} onOffset={(next) => setView({ state, offset: next })} />
          </>
        )}
      </Loaded>
    </>
  );
}

function RunNow({ queue, item: { kind, namespace, name } }: { queue: string; item: Key }): VNode {
  const [queued, setQueued] = useState(false);
  const { busy, error, onSubmit } = useSubmit({ queue, kind, namespace, name }, (key) =>
    runKey(key).then(() => setQueued(true)),
  );
  return (
    <>
      <button type="button" class="button" aria-busy={busy} onClick={onSubmit}>
        Run now<span class="unseen"> {name}</span>
      </button>
      <small role="status" class="wrapped">
        {error ?? (queued && "Queued")}
      </small>
    </>
  );
}
