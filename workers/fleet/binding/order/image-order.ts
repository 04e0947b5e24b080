import type { Condition } from "../../../../shared/kube/conditions.ts";
import { type TargetCluster, UPGRADED, type Work } from "../../../../shared/resources/fleet/resource-binding.ts";
import { type PxcCluster, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { isAmong } from "../kinds.ts";
import { memberOf } from "../names.ts";
import { lastSeen, type Stated } from "../status/aggregate.ts";
import { type Manifest, manifestOf } from "../works/manifest.ts";
import { type Pacing, UNPACED } from "./pacing.ts";

type Cluster = Pick<PxcCluster, "spec">;

/** Whether the cluster in a member asks a version service, and writes the answer into its own spec. */
export function choosesItsImage({ spec }: Cluster): boolean {
  return !/^(disabled|never|)$/i.test(spec?.upgradeOptions?.apply ?? "");
}

/**
 * A new `spec.pxc.image` is an upgrade too. A member's Work gets it only once those that have it are ready on it.
 * `before` is the binding's condition, which alone tells the last member's upgrade from trouble of another kind.
 */
export function orderImageChange(
  manifest: Manifest,
  targets: readonly TargetCluster[],
  works: readonly Work[],
  before?: Pick<Condition, "status">,
): Pacing {
  const image = (manifest as Cluster).spec?.pxc?.image;
  if (!isAmong(manifest, [pxcClusterKind]) || choosesItsImage(manifest as Cluster)) return UNPACED;
  const members = targets.flatMap(({ name }) => {
    const work = works.find((one) => memberOf(one) === name);
    if (!work) return [];
    const { state, pxc, message = [] } = lastSeen<PxcCluster>(work)?.status ?? {};
    const given = (manifestOf(work) as Cluster | undefined)?.spec?.pxc?.image === image;
    const runsIt = pxc?.image === image;
    const settled = runsIt && (state === "ready" || state === "paused");
    return [{ name, given, runsIt, settled, failed: state === "error", message: message.join(" ") }];
  });
  const behind = members.filter(({ given }) => !given);
  if (behind.length === 0 && !before) return UNPACED;
  const pacing = (held: string[], status: Stated["status"], reason: string, message: string): Pacing => ({
    held: new Map(held.map((name) => [name, `It waits until the members before it are ready on ${image}.`])),
    conditions: [
      {
        type: UPGRADED,
        status,
        reason,
        message: held.length > 0 ? `${message} Not started in ${held.join(", ")}.` : message,
      },
    ],
  });

  const busy = members.filter(({ given, settled }) => given && !settled);
  // For a member that is in error, the change may be the fix, so that member goes next.
  const current = busy[0] ?? behind.find(({ failed }) => failed) ?? behind[0];
  if (!current || (behind.length === 0 && before?.status === "True"))
    return pacing([], "True", "UpgradeSucceeded", `Every member has been given ${image}, and became ready on it.`);
  // To give a member the image that it still runs only takes back one that it refused.
  const waiting = behind.filter((member) => member !== current && !member.runsIt).map(({ name }) => name);
  const failure = busy.find(({ failed }) => failed);
  if (!failure) return pacing(waiting, "Unknown", "Upgrading", `It is the turn of ${current.name} to run ${image}.`);
  const added = targets.map(({ name }) => name).filter((name) => !members.some((member) => member.name === name));
  const message = `${image} failed in ${failure.name}. Put the earlier image back, or mend that member. It says: ${failure.message}`;
  return pacing([...waiting, ...added], "False", "UpgradeHalted", message);
}
