import type { KubeObject } from "../../../../shared/kube/kube-client.ts";
import { type ResourceBinding, targetsOf, type Work } from "../../../../shared/resources/fleet/resource-binding.ts";
import { memberOf } from "../names.ts";
import { isNeededForSeeding } from "../seed/seeding.ts";
import type { Works } from "./works.ts";

/** Karmada's words for an eviction that does not wait for the other members. */
const AT_ONCE = ["Directly", "Immediately"];

/** The Works to delete. Those of an earlier template go only once the present one exists, so a typo deletes nothing. */
export function orphansOf(
  binding: ResourceBinding,
  works: Pick<Works, "live" | "ofTemplate">,
  template: KubeObject | undefined,
): Work[] {
  const evicting = binding.spec?.gracefulEvictionTasks?.filter(({ purgeMode = "" }) => !AT_ONCE.includes(purgeMode));
  const members = new Set([
    ...targetsOf(binding).map(({ name }) => name),
    ...(evicting ?? []).map(({ fromCluster }) => fromCluster),
  ]);
  const current = new Set(works.ofTemplate);
  const isWanted = (work: Work): boolean => members.has(memberOf(work)) && (!template || current.has(work));
  return works.live.filter((work) => !isWanted(work) && !isNeededForSeeding(work, binding, [...current], template));
}
