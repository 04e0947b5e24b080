import { kubeTime } from "../../shared/format.ts";
import { PROTECTED } from "../../shared/resources/protection.ts";
import type { PxcCluster, PxcClusterStatus } from "../../shared/resources/pxc-cluster.ts";
import type { MembersView } from "../platform/platform.ts";
import { describe, type Verdict } from "./cluster-state.ts";

const KEPT_CONDITIONS = 20;

/** The status in the shape that Percona's operator writes. */
export function mysqlStatus(cluster: PxcCluster, view: MembersView, verdict: Verdict, now: Date): PxcClusterStatus {
  const before = cluster.status;
  const { state, problems } = verdict;
  const ready = view.members.filter((member) => member.ready).length;
  const conditions = before?.conditions ?? [];
  const labels = { component: "pxc", instance: cluster.metadata.name, name: "percona-xtradb-cluster" };
  return {
    ...before,
    state,
    host: view.host || undefined,
    size: view.wanted,
    ready,
    message: problems.length > 0 ? problems : undefined,
    observedGeneration: cluster.metadata.generation,
    conditions: [
      ...conditions.filter(isProtection),
      ...history(
        conditions.filter((entry) => !isProtection(entry)),
        verdict,
        now,
      ),
    ],
    pxc: {
      status: state,
      size: view.wanted,
      ready,
      version: view.version ?? before?.pxc?.version,
      image: cluster.spec?.pxc?.image,
      labelSelectorPath: Object.entries(labels)
        .map(([key, value]) => `app.kubernetes.io/${key}=${value}`)
        .join(","),
      message: problems.join(" ") || undefined,
    },
  };
}

type History = NonNullable<PxcClusterStatus["conditions"]>;

/** That condition is the protection workflow's, and stands before the log. */
function isProtection({ type }: History[number]): boolean {
  return type === PROTECTED;
}

/** Upstream's conditions are a log of states, each entry `True`. */
function history(before: History, verdict: Verdict, now: Date): History {
  const cause = verdict.state === "error" ? { reason: "ErrorReconcile", message: describe(verdict) } : {};
  const last = before.at(-1);
  if (last?.type === verdict.state) return [...before.slice(0, -1), { ...last, ...cause }];
  return [...before, { type: verdict.state, status: "True", ...cause, lastTransitionTime: kubeTime(now) }].slice(
    -KEPT_CONDITIONS,
  );
}
