import { z } from "zod";
import { findCondition } from "../kube/conditions.ts";
import { flag, text } from "../resources/fields.ts";
import {
  FULLY_APPLIED,
  type MemberStatus,
  type ResourceBinding,
  SEEDED,
  targetsOf,
  UPGRADED,
} from "../resources/fleet/resource-binding.ts";
import { HEALTHS, type Health, objectFields } from "./views.ts";

const memberViewSchema = z.object({
  name: text,
  applied: flag,
  health: z.enum(HEALTHS),
  state: text.describe("The object's own word in that member, such as Succeeded, or else how far its Work is."),
  message: text.optional(),
});

export const bindingViewSchema = z.object({
  ...objectFields,
  resource: text.describe("KIND/NAME of its template."),
  health: z.enum(HEALTHS).describe("That of its worst member or condition."),
  problem: text.optional().describe("Why the health is not ok."),
  members: z.array(memberViewSchema),
});

export type BindingView = z.infer<typeof bindingViewSchema>;
type MemberView = z.infer<typeof memberViewSchema>;

const MEMBER_HEALTH = { Healthy: "ok", Unhealthy: "critical", Unknown: "unknown" } as const;

export function bindingView(binding: ResourceBinding): BindingView {
  const { kind, metadata, spec, status } = binding;
  const reported = new Map(status?.aggregatedStatus?.map((item) => [item.clusterName, item]));
  const members = targetsOf(binding).map(({ name }) => memberView(name, reported.get(name)));
  const unmet = (type: string, whenFalse: Health): { health: Health; message?: string }[] => {
    const condition = findCondition(status?.conditions, type);
    if (!condition || condition.status === "True") return [];
    return [{ health: condition.status === "False" ? whenFalse : "unknown", message: condition.message }];
  };
  const [worst] = [
    ...unmet(UPGRADED, "critical"),
    ...unmet(SEEDED, "critical"),
    ...unmet(FULLY_APPLIED, "warning"),
    ...members.map(({ name, health, state, message }) => ({ health, message: `${name}: ${message ?? state}` })),
    ...(findCondition(status?.conditions, FULLY_APPLIED)
      ? []
      : [{ health: "unknown" as const, message: "No controller has reported on it." }]),
  ]
    .filter(({ health }) => health !== "ok")
    .sort((a, b) => HEALTHS.indexOf(a.health) - HEALTHS.indexOf(b.health));
  return {
    kind,
    namespace: metadata.namespace,
    name: metadata.name,
    resource: `${spec?.resource.kind}/${spec?.resource.name}`,
    health: worst?.health ?? "ok",
    problem: worst?.message,
    members,
  };
}

function memberView(name: string, item: MemberStatus | undefined): MemberView {
  if (!item) return { name, applied: false, health: "unknown", state: "Waiting" };
  if (!item.applied)
    return { name, applied: false, health: "warning", state: "NotApplied", message: item.appliedMessage };
  // The object may be of any kind.
  const own = (field: string): string | undefined => {
    const value = (item.status as Record<string, unknown> | undefined)?.[field];
    return typeof value === "string" ? value : undefined;
  };
  const health = MEMBER_HEALTH[item.health ?? "Unknown"] ?? "unknown";
  const message = health === "critical" ? (own("error") ?? own("comments")) : undefined;
  return { name, applied: true, health, state: own("state") ?? item.health ?? "Applied", message };
}
