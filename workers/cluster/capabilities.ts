import type { Services } from "../workflow/run.ts";
import type { Capability } from "./capability.ts";
import { imageTrial } from "./rollout/image-trial.ts";
import { rollout } from "./rollout/rollout.ts";
import { upgradeOptions } from "./versions/upgrade-options.ts";

/** What a cluster is given beside its members, in the order of their turns. */
export function clusterCapabilities({ platform }: Services, disabledKinds: readonly string[]): Capability[] {
  const { agentImage } = platform;
  if (!agentImage) return [];
  return [imageTrial(disabledKinds), rollout, upgradeOptions];
}
