import type { VNode } from "preact";
import type { StepView } from "../../../../shared/api/views.ts";
import { Icon } from "../parts/icon.tsx";
import { formatDuration, SECOND } from "../time.ts";

const ICONS = { done: "check", failed: "cross", running: "busy" } as const;

export function Steps({ steps, now }: { steps: StepView[]; now: number }): VNode {
  return (
    <ol class="steps">
      {steps.map(({ name, title, state, seconds, since }) => {
        const took = since ? Math.max(0, now - Date.parse(since)) : (seconds ?? 0) * SECOND;
        return (
          <li key={name} class={state} aria-current={state === "running" ? "step" : undefined}>
            <span class="bullet">{state !== "pending" && <Icon name={ICONS[state]} />}</span>
            <span>
              {title}
              <span class="unseen">: {state}</span>
            </span>
            {took >= SECOND && <small>{formatDuration(took)}</small>}
          </li>
        );
      })}
    </ol>
  );
}
