import { messageOf, type Refusal } from "../../../../shared/errors.ts";
import { findCondition, withCondition } from "../../../../shared/kube/conditions.ts";
import { isConflict } from "../../../../shared/kube/kube-client.ts";
import {
  FULLY_APPLIED,
  type MemberStatus,
  type ResourceBinding,
  type ResourceBindingStatus,
  SEEDED,
  TEMPLATE,
  targetsOf,
  UPGRADED,
} from "../../../../shared/resources/fleet/resource-binding.ts";
import type { Run } from "../../../runtime/run.ts";
import { isServedKind } from "../kinds.ts";
import { memberOf } from "../names.ts";
import type { Pacing } from "../order/pacing.ts";
import { isUnseeded } from "../seed/seeding.ts";
import type { Template } from "../template.ts";
import type { Works } from "../works/works.ts";
import { aggregate, fullyApplied, isStored, notApplied, type Stated } from "./aggregate.ts";
import { statusChange } from "./template-status.ts";

export type BindingRun = Run<ResourceBinding>;

export interface Findings extends Pacing {
  template?: Template;
  /** Why there is no template. */
  refusal?: Refusal;
  /** The targets whose Work could not be written, and why. */
  failed: Map<string, string>;
  /** The targets whose status is of an earlier operation. */
  outdated?: ReadonlyMap<string, string>;
}

/** The most that Karmada's CRD lets a condition's message hold. */
const LONGEST_MESSAGE = 32_768;

/** Writes the binding's status and its template's. An Event comes only with a change, so an idle binding makes none. */
export async function report(run: BindingRun, works: Works, findings: Findings): Promise<void> {
  const { template, refusal, held, failed } = findings;
  const { status: before, metadata } = run.object;
  const unseeded = works.ofTemplate.filter(isUnseeded).map(memberOf);
  const members = aggregate(works.ofTemplate).map((member): MemberStatus => {
    const { clusterName } = member;
    const appliedMessage = findings.outdated?.get(clusterName);
    if (appliedMessage) return { clusterName, applied: false, appliedMessage, health: "Unknown" };
    return unseeded.includes(clusterName) ? { ...member, health: "Unknown" } : member;
  });
  let applied = fullyApplied(targetsOf(run.object), members, new Map([...held, ...failed]));
  if (refusal) applied = notApplied(refusal.message);
  else if (applied.status === "True" && unseeded.length > 0)
    applied = notApplied(`Without its data yet in ${unseeded.join(", ")}.`);

  const dropped = refusal
    ? []
    : [SEEDED, UPGRADED].filter((type) => !findings.conditions.some((one) => one.type === type));
  let conditions = before?.conditions?.filter(({ type }) => !dropped.includes(type));
  for (const stated of [applied, ...findings.conditions]) {
    const message = stated.message.slice(0, LONGEST_MESSAGE);
    conditions = withCondition(conditions, { ...stated, message, observedGeneration: metadata.generation });
  }
  const status = { ...before, aggregatedStatus: members.length > 0 ? members : undefined, conditions };
  if (!isStored(status, before, "aggregatedStatus")) await run.setStatus(status);

  await announce(run, before, { ...findings, applied }, works.written);
  if (template) await sumIntoTemplate(run, template, members, applied.status === "True");
}

async function announce(
  run: BindingRun,
  before: ResourceBindingStatus | undefined,
  { template, refusal, failed, conditions, applied }: Findings & { applied: Stated },
  written: ReadonlySet<string>,
): Promise<void> {
  const was = findCondition(before?.conditions, FULLY_APPLIED);
  if (written.size > 0) {
    const message = `Wrote the Works of ${[...written].join(", ")}.`;
    await run.event({ type: "Normal", reason: "SyncWorkSucceed", message });
  }
  for (const message of refusal ? [refusal.message] : failed.values()) {
    if (!was?.message.includes(message)) await run.event({ type: "Warning", reason: "SyncWorkFailed", message });
  }
  if (applied.status === "True" && was?.status !== "True")
    await run.event({ type: "Normal", reason: "AggregateStatusSucceed", message: applied.message });
  for (const { type, status, reason, message } of conditions) {
    if (reason !== findCondition(before?.conditions, type)?.reason)
      await run.event({ type: status === "False" ? "Warning" : "Normal", reason, message });
  }
  if (written.size > 0 && template?.object.status && isServedKind(template.object)) {
    const message = `The template has a status, so the hub runs it too. To prevent that, create it with the annotation ${TEMPLATE}: "true".`;
    await run.event({ type: "Warning", reason: "TemplateRunsOnHub", message, once: "runs-on-hub" });
  }
}

async function sumIntoTemplate(
  run: BindingRun,
  { kind, object }: Template,
  members: readonly MemberStatus[],
  isEverywhere: boolean,
): Promise<void> {
  const change = statusChange(object, members, isEverywhere);
  if (Object.keys(change).length === 0) return;
  try {
    await run.services.kube.replaceStatus(kind, { ...object, status: { ...(object.status as object), ...change } });
  } catch (error) {
    if (isConflict(error)) throw error;
    const message = `Cannot sum the members' status into the template's: ${messageOf(error)}`;
    const once = `sum-${run.object.metadata.generation}`;
    await run.event({ type: "Warning", reason: "AggregateStatusFailed", message, once });
  }
}
