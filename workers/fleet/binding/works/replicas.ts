import type { Target } from "../../../../shared/resources/fleet/resource-binding.ts";
import { fullName } from "../kinds.ts";
import type { Manifest } from "./manifest.ts";

const REPLICA_FIELDS = new Map([
  ["Deployment.apps", "replicas"],
  ["StatefulSet.apps", "replicas"],
  ["Job.batch", "parallelism"],
]);

/** One member's manifest. Unless some target has a count, each gets the template's own. */
export function withReplicas(manifest: Manifest, member: string, targets: readonly Target[]): Manifest {
  const field = REPLICA_FIELDS.get(fullName(manifest));
  const counts = targets.map(({ replicas = 0 }) => Math.max(0, replicas));
  if (!field || !counts.some((count) => count > 0)) return manifest;
  const place = targets.findIndex(({ name }) => name === member);
  const spec: Manifest["spec"] = { ...manifest.spec, [field]: counts[place] };
  if (field === "parallelism" && typeof spec.completions === "number")
    spec.completions = share(spec.completions, counts)[place];
  return { ...manifest, spec };
}

/** In proportion, with the rest dealt out in order. A member that runs no pod could never complete its part. */
function share(total: number, weights: readonly number[]): number[] {
  const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);
  const shares = weights.map((weight) => Math.floor((total * weight) / sum(weights)));
  let rest = total - sum(shares);
  return shares.map((count, place) => (weights[place] && rest-- > 0 ? count + 1 : count));
}
