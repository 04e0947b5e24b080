import { messageOf } from "../../../shared/errors.ts";
import { formatTime } from "../../../shared/format.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Machine } from "../../../shared/resources/fleet/cluster-api.ts";
import { askForBackup } from "./ask-backup.ts";
import type { Case } from "./assess.ts";
import { failing, REMEDIATION_HELD, type Wanted } from "./conditions.ts";
import { allDatabases } from "./databases.ts";
import { decideHolds, HOLD_EXPIRED, type Ruling } from "./decide-holds.ts";

/** What the guard says of one Machine. */
export interface Hold {
  /** True while it is held. Once False, it stays on a Machine that was held, to say why that ended. */
  condition: Wanted;
  until?: number;
}

/** Rules on each guarded Machine that is about to be remediated, and asks for a backup of what it holds one for. */
export async function guardDatabases(
  workload: KubeClient,
  cases: readonly Case<unknown>[],
  situation: { beingRemediated: ReadonlySet<Machine>; now: number },
): Promise<Map<Machine, Hold>> {
  const { beingRemediated, now } = situation;
  const due = cases.filter(({ machine, dueFor }) => dueFor.length > 0 && !beingRemediated.has(machine));
  const candidates = due.flatMap(({ machine, guard, verdict }) => {
    const node = machine.status?.nodeRef?.name;
    return guard && node && verdict.state === "unhealthy" ? [{ machine, node, guard, deadline: verdict.deadline }] : [];
  });
  const holds = new Map<Machine, Hold>();
  if (candidates.length === 0) return holds;

  let fault = "";
  const databases = await allDatabases(workload).catch((error) => {
    fault = messageOf(error);
    return undefined;
  });
  const unguarded = due.filter(({ guard }) => !guard).map(({ machine }) => machine);
  const leaving = [...beingRemediated, ...unguarded].flatMap(({ status }) => status?.nodeRef?.name ?? []);
  const rulings = decideHolds(candidates, { databases, leaving, now });

  for (const { machine, guard, deadline } of candidates) {
    const ruling = rulings.get(machine) as Ruling;
    if (!ruling.hold) {
      const condition = ruling.expired
        ? failing(REMEDIATION_HELD, HOLD_EXPIRED, `The hold has reached its limit of ${guard.text}.`)
        : failing(REMEDIATION_HELD, "NoLastMember", "It no longer has a database's last healthy member.", "Info");
      holds.set(machine, { condition });
      continue;
    }
    const causes = databases ? [] : [`The workload cluster's databases cannot be read: ${fault}`];
    for (const database of ruling.databases) {
      const backup = await askForBackup(workload, database, machine, deadline);
      const { kind, namespace, name } = database;
      causes.push(`${kind} ${namespace}/${name} has a member on it, and no healthy one elsewhere. ${backup}`);
    }
    const message = `Remediation is held until ${formatTime(new Date(ruling.until))} at the latest. ${causes.join(" ")}`;
    const reason = databases ? "LastHealthyMember" : "DatabasesUnknown";
    holds.set(machine, { until: ruling.until, condition: { type: REMEDIATION_HELD, status: "True", reason, message } });
  }
  return holds;
}
