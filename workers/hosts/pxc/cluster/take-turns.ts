import { messageOf, Refusal } from "../../../../shared/errors.ts";
import { isConflict } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { claimForCluster, clusterClaim, releaseForCluster } from "../../../runtime/database-lease.ts";
import type { Run } from "../../../runtime/run.ts";
import type { MembersView } from "../../host.ts";
import type { Capability, Findings } from "./capability.ts";

/** How one step of a capability ended. */
export interface Ending extends Findings {
  refusal?: Refusal;
  /** The step met a passing fault, so its work may be half done. */
  interrupted?: boolean;
}

const CONFLICT_RECHECK_MS = 250;
const FAULT_RECHECK_MS = 2000;

export async function prepareAll(capabilities: Capability[], run: Run<PxcCluster>): Promise<Ending[]> {
  const endings: Ending[] = [];
  for (const capability of capabilities) {
    endings.push(await ending(capability, run, async () => capability.prepare?.(run)));
  }
  return endings;
}

export async function tendAll(capabilities: Capability[], run: Run<PxcCluster>, view: MembersView): Promise<Ending[]> {
  if (capabilities.length === 0) return [];
  const { kube } = run.services;
  const holder = await clusterClaim(kube, run.object);
  const endings: Ending[] = [];
  for (const capability of capabilities) {
    let claimed = false;
    const claim = (): Promise<string | undefined> => {
      claimed = true;
      return claimForCluster(kube, run.object, capability.name);
    };
    const held = holder === capability.name;
    const end = await ending(capability, run, async () => capability.tend?.({ run, view, held, claim }));
    const isDone = end.refusal ? held || claimed : held && !claimed;
    if (isDone && !end.interrupted) await releaseForCluster(kube, run.object, capability.name);
    endings.push(end);
  }
  return endings;
}

/** Runs one step, and turns what it throws into something that status can show. */
export async function ending<T extends Findings>(
  { name }: Pick<Capability, "name">,
  { services, object }: Run<PxcCluster>,
  step: () => Promise<T | undefined>,
): Promise<Ending | (Ending & T)> {
  try {
    return (await step()) ?? {};
  } catch (error) {
    if (error instanceof Refusal) return { refusal: error };
    if (isConflict(error)) {
      // The step reported nothing, so the last messages are kept, or the cluster would turn `ready`.
      const pending = object.status?.state === "ready" ? [] : (object.status?.message ?? ["It is being updated."]);
      return { interrupted: true, pending, recheckMs: CONFLICT_RECHECK_MS };
    }
    const message = `Retrying ${name} after a fault: ${messageOf(error)}`;
    services.log.warn({ namespace: object.metadata.namespace, name: object.metadata.name }, message);
    return { interrupted: true, pending: [message], recheckMs: FAULT_RECHECK_MS };
  }
}
