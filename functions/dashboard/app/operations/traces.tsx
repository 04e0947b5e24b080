import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { OperationView, TaskLog } from "../../../../shared/api/views.ts";
import { ofOperation } from "../api.ts";
import { Moment } from "../parts/moment.tsx";
import { Said } from "../parts/said.tsx";
import { Loaded } from "../parts/states.tsx";
import { SECOND } from "../time.ts";
import { type Resource, useResource } from "../use-resource.ts";
import { hasEnded } from "./operation-list.tsx";

/** Follows a running operation, and polls twice more after its end, since its last Event comes after its status. */
function useTrace<T>(operation: OperationView, load: (signal: AbortSignal, previous?: T) => Promise<T>): Resource<T> {
  const ended = useRef(false);
  const looksLeft = useRef(2);
  ended.current = hasEnded(operation);
  return useResource("trace", load, {
    everyMs: () => (!ended.current || looksLeft.current-- > 0 ? 2 * SECOND : undefined),
  });
}

export function Events({ operation }: { operation: OperationView }): VNode {
  const events = useTrace(operation, ofOperation(operation, "events"));
  return (
    <section class="card stack">
      <h2>Events</h2>
      <Loaded resource={events} what="the Events">
        {({ items }) =>
          items.length > 0 ? (
            <ul class="entries">
              {items.map(({ at, type, reason, message }) => (
                <li key={`${at}/${reason}/${message}`}>
                  <div class="row apart">
                    <strong class={type === "Warning" ? "bad" : undefined}>
                      {type === "Warning" && "Warning: "}
                      {reason}
                    </strong>
                    <small>
                      <Moment at={at} />
                    </small>
                  </div>
                  <p>
                    <Said>{message}</Said>
                  </p>
                </li>
              ))}
            </ul>
          ) : (
            <p class="muted">
              {hasEnded(operation) ? "None is left. Kubernetes keeps Events for about an hour." : "None yet."}
            </p>
          )
        }
      </Loaded>
    </section>
  );
}

export function TaskLogs({ operation }: { operation: OperationView }): VNode {
  // An operation removes its tasks as it ends, and what was read of them is still worth having.
  const logs = useTrace<TaskLog[]>(operation, async (signal, previous = []) => {
    const { items } = await ofOperation(operation, "log")(signal);
    return [...new Map([...previous, ...items].map((log) => [log.task, log])).values()];
  });
  return (
    <section class="card stack">
      <h2>Last log lines</h2>
      <Loaded resource={logs} what="the log">
        {(items) =>
          items.length > 0 ? (
            items.map((log) => <Log key={log.task} log={log} />)
          ) : (
            <p class="muted">
              {hasEnded(operation)
                ? "Its tasks have been removed, and their logs with them."
                : "No task has written anything yet."}
            </p>
          )
        }
      </Loaded>
    </section>
  );
}

function Log({ log: { task, lines } }: { log: TaskLog }): VNode {
  const box = useRef<HTMLPreElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  return (
    <div>
      <small>{task}</small>
      <pre
        ref={box}
        class="log"
        role="log"
        aria-live="off"
        aria-label={`Log of ${task}`}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        tabIndex={0}
        onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) => {
          following.current = scrollTop + clientHeight >= scrollHeight - 4;
        }}
      >
        {lines.join("\n")}
      </pre>
    </div>
  );
}
