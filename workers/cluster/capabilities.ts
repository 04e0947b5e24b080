import type { Services } from "../workflow/run.ts";
import type { Capability } from "./capability.ts";

/** What a cluster is given beside its members, in the order of their turns. */
export function clusterCapabilities({ platform }: Services): Capability[] {
  const { agentImage } = platform;
  if (!agentImage) return [];
  return [];
}
