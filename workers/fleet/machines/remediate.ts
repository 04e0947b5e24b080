import { isConflict, type Kind, type KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Machine } from "../../../shared/resources/fleet/cluster-api.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import { Run, type Services } from "../../runtime/run.ts";
import type { Assessment, Case } from "./assess.ts";
import { reportAssessment } from "./check-status.ts";
import type { Check } from "./checks.ts";
import { guardDatabases, type Hold } from "./guard.ts";
import { awaitsOwner, markedEvent, marksFor } from "./mark-machine.ts";
import type { Notify } from "./notices.ts";
import { RemediationRequests } from "./remediation-requests.ts";

/** One reading of a cluster, and what its checks make of it. */
export interface Survey {
  workload: KubeClient;
  /** All of the cluster's Machines, targets or not. */
  machines: Machine[];
  assessments: Assessment<Check>[];
  cases: Case<Check>[];
  now: number;
}

export interface Tools {
  services: Services;
  machineKind: Kind<Machine>;
  notify: Notify;
}

const WRITES_AT_ONCE = 8;
/** Nothing here watches templates, requests, or the workload cluster's pods and backups. */
const UNWATCHED_RECHECK_MS = 5000;

/** Marks the Machines, keeps their requests and writes each check's status. Returns when to run again, or Infinity. */
export async function remediate(tools: Tools, survey: Survey): Promise<number> {
  const { workload, machines, assessments, cases, now } = survey;
  const requests = await readRequests(tools.services.kube, assessments);
  const hasRequest = (machine: Machine): boolean => [...requests.values()].some((some) => some.of(machine));
  const beingRemediated = new Set(
    machines.filter((machine) => machine.metadata.deletionTimestamp || awaitsOwner(machine) || hasRequest(machine)),
  );
  const holds = await guardDatabases(workload, cases, { beingRemediated, now });

  const unwritten = new Map<Machine, unknown>();
  let wasStale = false;
  await mapAll(cases, { limit: WRITES_AT_ONCE }, (one) =>
    treat(tools, one, holds.get(one.machine), requests).catch((error) => {
      if (isConflict(error)) wasStale = true;
      else unwritten.set(one.machine, error);
    }),
  );
  // Healthy by every check, since another may want the same request for a fault that this one does not list.
  const healthy = new Set(cases.filter(({ verdict }) => verdict.state === "healthy").map(({ machine }) => machine));
  for (const assessment of assessments) {
    const { check, targets } = assessment;
    const own = requests.get(check);
    for (const { machine } of targets) if (healthy.has(machine)) await own?.remove(machine);
    await reportAssessment(check.run, assessment, { holds, unwritten, requestFaults: own?.faults });
  }

  if (wasStale) return now;
  const ends = [...holds.values()].flatMap(({ until }) => until ?? []);
  const hasFault = unwritten.size > 0 || [...requests.values()].some(({ faults }) => Object.keys(faults).length > 0);
  return ends.length > 0 || hasFault ? Math.min(Date.now() + UNWATCHED_RECHECK_MS, ...ends) : Infinity;
}

async function readRequests(
  kube: KubeClient,
  assessments: readonly Assessment<Check>[],
): Promise<Map<Check, RemediationRequests>> {
  const requests = new Map<Check, RemediationRequests>();
  for (const { check } of assessments) {
    const { template } = check.rules;
    if (template)
      requests.set(check, await RemediationRequests.read(kube, check.run.object.metadata.namespace, template));
  }
  return requests;
}

async function treat(
  { services, machineKind, notify }: Tools,
  one: Case<Check>,
  hold: Hold | undefined,
  requests: ReadonlyMap<Check, RemediationRequests>,
): Promise<void> {
  const { machine, verdict, dueFor } = one;
  if (verdict.state === "pending") {
    const once = `pending-${Math.round(verdict.deadline / 1000)}`;
    return notify(machine, { type: "Normal", reason: "DetectedUnhealthy", message: verdict.message, once });
  }
  const { conditions, events, remediate } = marksFor(one, hold);
  if (!conditions) return;
  const run = new Run(services, machineKind, machine);
  await run.setStatus({ ...machine.status, conditions });
  for (const event of events) await run.event(event);
  if (!remediate || verdict.state !== "unhealthy") return;
  for (const check of dueFor) {
    if (await requests.get(check)?.create(machine))
      await run.event(markedEvent(`Its remediation was requested. ${verdict.message}`));
  }
}
