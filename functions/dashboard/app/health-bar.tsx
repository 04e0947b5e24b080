import type { VNode } from "preact";
import type { HealthView } from "../../../shared/api/queue-views.ts";
import { ofQueues } from "./api.ts";
import { Badge } from "./parts/badge.tsx";
import { Said } from "./parts/said.tsx";
import { Notice } from "./parts/states.tsx";
import { queuesLink } from "./routes.ts";
import { formatDuration, SECOND } from "./time.ts";
import { useResource } from "./use-resource.ts";
import { counted } from "./words.ts";

/** A key that has waited for less is only on its way to a worker. */
const NOTABLE_WAIT_MS = 10 * SECOND;

/** Refloat's own health, above every page. */
export function HealthBar(): VNode {
  const { data, error } = useResource("health", ofQueues("health"), { everyMs: 5 * SECOND });
  const problems = error ? [error.message] : (data?.problems ?? []);
  return (
    <section class="stack" aria-label="Refloat's health">
      <div class="row health">{data && !error && <Vitals health={data} />}</div>
      {problems.length > 0 && (
        <Notice tone="critical" title={error ? "Refloat's own health is unknown" : "Refloat is not doing its work"}>
          {problems.map((problem) => (
            <p key={problem}>
              <Said>{problem}</Said>
            </p>
          ))}
        </Notice>
      )}
    </section>
  );
}

function Vitals({ health: { workers, redis, watch, oldestKey, problems } }: { health: HealthView }): VNode {
  const waitedMs = oldestKey ? Math.max(0, Date.now() - Date.parse(oldestKey.since)) : 0;
  const object = oldestKey?.object;
  return (
    <>
      {!workers && <Badge tone="unknown">Workers unknown</Badge>}
      {workers && workers.length > 0 && <Badge tone="ok">{counted(workers.length, "worker")}</Badge>}
      {workers?.length === 0 && (
        <Badge tone={!oldestKey ? "unknown" : problems.length > 0 ? "critical" : "warning"}>
          {oldestKey ? "No worker" : "No worker, and nothing is due"}
        </Badge>
      )}
      <Badge tone={redis ? "ok" : "critical"}>{redis ? "Redis answers" : "Redis is away"}</Badge>
      <Badge tone={watch ? "ok" : "critical"}>{watch ? "Watching" : "Not watching"}</Badge>
      {redis && (
        <a href={queuesLink(oldestKey?.queue)} class={waitedMs > NOTABLE_WAIT_MS ? "bad" : "muted"}>
          {oldestKey
            ? `Oldest waiting key: ${formatDuration(waitedMs)}, ${object ? `${object.kind} ${object.namespace}/${object.name} ` : ""}in ${oldestKey.queue}`
            : "No key is waiting"}
        </a>
      )}
    </>
  );
}
