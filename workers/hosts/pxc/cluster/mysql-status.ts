import { kubeTime } from "../../../../shared/format.ts";
import type { PxcCluster, PxcClusterStatus } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { PROTECTED } from "../../../../shared/resources/policy/protection.ts";
import { describe, judgeWhole, type Verdict } from "../../cluster-state.ts";
import type { MembersView } from "../../host.ts";
import type { Ending } from "./take-turns.ts";

const KEPT_CONDITIONS = 20;

/** The status in the shape that Percona's operator writes. */
export function mysqlStatus(
  cluster: PxcCluster,
  view: MembersView,
  members: Verdict,
  now: Date,
  endings: Ending[] = [],
): PxcClusterStatus {
  const before = cluster.status;
  const verdict = judgeWhole(members, endings);
  const { state, problems } = verdict;
  const found: Partial<PxcClusterStatus> = Object.assign({}, ...endings.map(({ status }) => status));
  const { haproxy, proxysql } = { ...before, ...found };
  // A capability that was cut short has reported no proxy address, so the last one is kept.
  const keepsHost = endings.some(({ interrupted, refusal }) => interrupted || refusal) && (haproxy || proxysql);
  const ready = view.members.filter((member) => member.ready).length;
  const conditions = before?.conditions ?? [];
  const labels = ["component=pxc", `instance=${cluster.metadata.name}`, "name=percona-xtradb-cluster"];
  return {
    ...before,
    host: (keepsHost && before?.host) || view.host || undefined,
    ...found,
    state,
    size: view.wanted + (haproxy?.size ?? 0) + (proxysql?.size ?? 0),
    ready: ready + (haproxy?.ready ?? 0) + (proxysql?.ready ?? 0),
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
      status: members.state,
      size: view.wanted,
      ready,
      version: view.version ?? before?.pxc?.version,
      image: view.image ?? cluster.spec?.pxc?.image,
      labelSelectorPath: labels.map((label) => `app.kubernetes.io/${label}`).join(","),
      message: members.problems.join(" ") || undefined,
      ...found.pxc,
    },
  };
}

type History = NonNullable<PxcClusterStatus["conditions"]>;

/** The `Protected` condition belongs to the protection workflow, and stands before the log of states. */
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
