import { type PxcCluster, pxcClusterKind } from "../../shared/resources/pxc-cluster.ts";
import { type Target, UPGRADED, type Work } from "../../shared/resources/resource-binding.ts";
import { lastSeen } from "./aggregate.ts";
import { isAmong } from "./kinds.ts";
import { type Manifest, manifestOf } from "./manifest.ts";
import { memberOf } from "./names.ts";
import { type Pacing, UNPACED } from "./pacing.ts";

type Cluster = Pick<PxcCluster, "spec">;

/** Its member asks a version service, and writes the answer into its own spec. */
export function choosesItsImage({ spec }: Cluster): boolean {
  return !/^(disabled|never|)$/i.test(spec?.upgradeOptions?.apply ?? "");
}

/** A new `spec.pxc.image` is an upgrade too. A member's Work gets it only once those that have it are ready on it. */
export function orderImageChange(manifest: Manifest, targets: readonly Target[], works: readonly Work[]): Pacing {
  const image = (manifest as Cluster).spec?.pxc?.image;
  if (!isAmong(manifest, [pxcClusterKind]) || choosesItsImage(manifest as Cluster)) return UNPACED;
  const members = targets.flatMap(({ name }) => {
    const work = works.find((one) => memberOf(one) === name);
    if (!work) return [];
    const { state, pxc, message = [] } = lastSeen<PxcCluster>(work)?.status ?? {};
    const given = (manifestOf(work) as Cluster | undefined)?.spec?.pxc?.image === image;
    const settled = pxc?.image === image && (state === "ready" || state === "paused");
    return [{ name, given, settled, failed: state === "error", message: message.join(" ") }];
  });
  const busy = members.filter(({ given, settled }) => given && !settled);
  const behind = members.filter(({ given }) => !given);
  // For a member that is in error, the change may be the mend. It goes first, and waits for no other.
  const mending = behind.filter(({ failed }) => failed);
  const current = mending[0] ?? busy.find(({ failed }) => failed) ?? busy[0] ?? behind[0];
  const waiting = behind.filter((member) => member !== current).map(({ name }) => name);
  if (!current || waiting.length === 0) return UNPACED;

  const halted = current.given && current.failed;
  const message = halted
    ? `${image} failed in ${current.name}. Not started in ${waiting.join(", ")}. Put the earlier image back, or mend that member. It says: ${current.message}`
    : `It is the turn of ${current.name} to run ${image}. Not started in ${waiting.join(", ")}.`;
  return {
    held: new Map(waiting.map((name) => [name, `It keeps its image until ${current.name} is ready on the new one.`])),
    conditions: [
      { type: UPGRADED, status: halted ? "False" : "Unknown", reason: halted ? "UpgradeHalted" : "Upgrading", message },
    ],
  };
}
