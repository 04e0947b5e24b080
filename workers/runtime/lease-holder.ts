import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { type Lease, leaseKind } from "../../shared/resources/core.ts";

/** A Lease outlives its controller and lapses at each restart, so the controller counts as gone only after this. */
const GRACE_SECONDS = 60;
const REMEMBERED_MS = 2000;

/** The namespace whose fresh Lease shows that another controller serves this one, if any does. */
export type FindOperator = (namespace: string) => Promise<string | undefined>;

/** `homes` are the namespaces of controllers that also serve other namespaces. */
export function leaseHolder(kube: KubeClient, name: string, homes: readonly string[]): FindOperator {
  const looks = new Map<string, Promise<boolean>>();
  const isFreshIn = (namespace: string): Promise<boolean> => {
    const known = looks.get(namespace);
    if (known) return known;
    const look = kube.get(leaseKind, { namespace, name }).then((lease) => isFresh(lease, Date.now()));
    looks.set(namespace, look);
    setTimeout(() => looks.delete(namespace), REMEMBERED_MS).unref();
    return look;
  };
  return async (namespace) => {
    for (const home of [namespace, ...homes]) if (await isFreshIn(home)) return home;
    return undefined;
  };
}

function isFresh(lease: Lease | undefined, now: number): boolean {
  const { renewTime = "", leaseDurationSeconds = 0 } = lease?.spec ?? {};
  return now < Date.parse(renewTime) + Math.max(leaseDurationSeconds, GRACE_SECONDS) * 1000;
}
