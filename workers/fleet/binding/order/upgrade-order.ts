import { operationView } from "../../../../shared/api/operation-view.ts";
import { type Target, UPGRADED, type Work } from "../../../../shared/resources/fleet/resource-binding.ts";
import { memberOf } from "../names.ts";
import { appliedCondition, lastSeen, type Stated } from "../status/aggregate.ts";
import { type Pacing, UNPACED } from "./pacing.ts";

/**
 * A member gets its Work only once every other Work has succeeded, so the Works themselves record how far the upgrade
 * has come. One that cannot be reached is waited for: it may be upgrading, or may start to at any moment.
 */
export function orderUpgrade(
  targets: readonly Target[],
  works: readonly Work[],
  outdated: ReadonlyMap<string, string>,
): Pacing {
  if (targets.length === 0) return UNPACED;
  const earlier = targets.flatMap(({ name }) => outdated.get(name) ?? []);
  if (earlier.length > 0) {
    const others = targets.filter(({ name }) => !works.some((work) => memberOf(work) === name));
    return {
      held: new Map(others.map(({ name }) => [name, "It waits until the earlier upgrade's Works are deleted."])),
      conditions: [{ type: UPGRADED, status: "False", reason: "UpgradeHalted", message: earlier.join(" ") }],
    };
  }
  const members = targets.map(({ name }) => {
    const work = works.find((one) => memberOf(one) === name);
    const seen = work && lastSeen(work);
    return { member: name, work, ...(seen && operationView(seen)) };
  });
  const left = members.filter(({ phase }) => phase !== "Succeeded");
  const current = left.find(({ phase }) => phase === "Failed") ?? left.find(({ work }) => work) ?? left[0];
  const waiting = left.filter((one) => one !== current && !one.work).map(({ member }) => member);
  const pacing = (status: Stated["status"], reason: string, message: string): Pacing => ({
    held: new Map(waiting.map((name) => [name, `It waits for the upgrade of ${current?.member} to succeed.`])),
    conditions: [{ type: UPGRADED, status, reason, message }],
  });
  if (!current)
    return pacing("True", "UpgradeSucceeded", `Succeeded in ${targets.map(({ name }) => name).join(", ")}.`);

  const { member, work, phase, message } = current;
  const untouched = waiting.length > 0 ? ` Not started in ${waiting.join(", ")}.` : "";
  if (work && phase === "Failed") {
    const mend = `To try again, delete the Work ${work.metadata.namespace}/${work.metadata.name}, and permit the upgrade again on that member's database. To go on without ${member}, take it out of spec.clusters.`;
    return pacing("False", "UpgradeHalted", `Failed in ${member}.${untouched} ${mend} ${member} says: ${message}`);
  }
  const applied = work && appliedCondition(work);
  const doing = (applied?.status === "True" ? message : applied?.message) || "Its Work has not been applied yet.";
  return pacing("Unknown", "Upgrading", `It is the turn of ${member}: ${doing}${untouched}`);
}
