import type { VNode } from "preact";
import type { KeyState, QueueList } from "../../../../shared/api/queue-views.ts";
import { ofQueues } from "../api.ts";
import { Loaded } from "../parts/states.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { PageTitle } from "../parts/title.tsx";
import { queuesLink } from "../routes.ts";
import { SECOND } from "../time.ts";
import { useResource } from "../use-resource.ts";
import { KEY_STATE_WORDS } from "../words.ts";
import { KeyList } from "./key-list.tsx";

const REFRESH = { everyMs: 5 * SECOND };

const COLUMNS: Column<QueueList["items"][number]>[] = [
  {
    title: "Queue",
    cell: ({ name }) => (
      <a class="name" href={queuesLink(name)}>
        {name}
      </a>
    ),
  },
  ...Object.entries(KEY_STATE_WORDS).map(([state, title]) => ({
    title,
    cell: ({ counts }: QueueList["items"][number]) => {
      const count = counts[state as KeyState];
      return (
        <span class={count === 0 ? "muted" : state === "failing" ? "bad" : undefined}>
          {count.toLocaleString("en")}
        </span>
      );
    },
  })),
];

export function QueuesPage({ queue }: { queue?: string }): VNode {
  const queues = useResource("queues", ofQueues("queues"), REFRESH);
  const { workers } = useResource("health", ofQueues("health"), REFRESH).data ?? {};
  return (
    <>
      <PageTitle
        title={queue ? `Queue ${queue}` : "Queues"}
        trail={queue && <a href={queuesLink()}>Queues</a>}
        detail={
          workers &&
          (workers.length > 0
            ? `Every worker serves every queue. They run on: ${workers.join(", ")}.`
            : "No worker is running.")
        }
      />
      <Loaded resource={queues} what="the queues">
        {({ items }) =>
          queue ? (
            <KeyList queue={queue} counts={items.find(({ name }) => name === queue)?.counts} />
          ) : (
            <Table label="Queues" columns={COLUMNS} items={items} keyOf={({ name }) => name} />
          )
        }
      </Loaded>
    </>
  );
}
