import type { KubeClient, ObjectName } from "../../../shared/kube/kube-client.ts";
import { leaseHolder } from "../../runtime/lease-holder.ts";

/** Karmada's Lease expires without an event, so it is polled. */
export const LAPSE_RECHECK_MS = 10_000;

/** Whether Karmada's controller manager runs. Without a Lease to look at, it is taken not to. */
export function karmadaRuns(kube: KubeClient, lease: ObjectName | undefined): () => Promise<boolean> {
  if (!lease) return async () => false;
  const holder = leaseHolder(kube, lease.name, []);
  return async () => (await holder(lease.namespace)) !== undefined;
}
