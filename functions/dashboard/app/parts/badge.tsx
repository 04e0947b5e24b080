import type { ComponentChildren, VNode } from "preact";
import type { DatabaseView, OperationView } from "../../../../shared/api/views.ts";
import { HEALTH_WORDS } from "../words.ts";
import { Icon, type IconName } from "./icon.tsx";

type Tone = "ok" | "warning" | "critical" | "unknown" | "busy";

const ICONS: Record<Tone, IconName> = {
  ok: "check",
  warning: "warning",
  critical: "critical",
  unknown: "dash",
  busy: "busy",
};

/** Each tone has a shape as well as a colour. */
export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return (
    <span class={`badge ${tone}`}>
      <Icon name={ICONS[tone]} />
      {children}
    </span>
  );
}

export function HealthBadge({ health }: Pick<DatabaseView, "health">): VNode {
  return <Badge tone={health}>{HEALTH_WORDS[health]}</Badge>;
}

export function PhaseBadge({ operation: { phase, cancelling, cancelled } }: { operation: OperationView }): VNode {
  const tones = { Pending: "unknown", Running: "busy", Succeeded: "ok", Failed: "critical" } as const;
  if (cancelled) return <Badge tone="unknown">Cancelled</Badge>;
  return cancelling ? <Badge tone="warning">Cancelling</Badge> : <Badge tone={tones[phase]}>{phase}</Badge>;
}
