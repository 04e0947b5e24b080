import type { Member } from "../../host.ts";
import type { Strategy } from "../cluster/update-strategy.ts";
import { writerOf } from "../cluster/writer.ts";

export interface Rollout {
  strategy: Strategy;
  members: Member[];
  wanted: number;
  /** The roll-out holds the database's Lease, so the member that is down is one that it replaced. */
  begun: boolean;
  /** What a restart would disturb, such as a backup, as a noun. */
  awaited?: string;
  now: number;
}

export type Move =
  | { next: "done" }
  | { next: "wait"; message: string; holdsDatabase: boolean }
  | { next: "replace"; member: Member; message: string }
  | { next: "halt"; message: string };

/** Time for the proxies to see that a member is back, and for one that fails under load to do so. */
const SETTLE_MS = 5000;
/** How long a member may stay down, unless it recovers or receives its state, which may take hours. */
const RETURN_LIMIT_MS = 300_000;
const MOST_CRASHES = 2;

/** The next move in bringing every member to the pods' present template. At most one member is ever down for it. */
export function planRollout({ strategy, members, wanted, begun, awaited, now }: Rollout): Move {
  const outdated = members.filter(({ revision }) => revision?.outdated);
  const down = members.filter(({ ready, revision }) => !ready || revision?.busy);
  const stuck = down.filter((member) => isStuck(member, now));
  const progress = `${members.length - outdated.length} of ${members.length} members have the new pod.`;
  const wait = (what: string, holdsDatabase: boolean): Move => ({
    next: "wait",
    message: `The roll-out waits for ${what}. ${progress}`,
    holdsDatabase,
  });

  // A last member that stays down leaves nothing to halt, and its own problem is in status.
  if (outdated.length === 0 && !(begun && down.length > 0 && stuck.length === 0)) return { next: "done" };
  if (strategy === "OnDelete") {
    return outdated.length > 0 ? wait(`you to delete, one at a time, ${namesOf(outdated)}`, false) : { next: "done" };
  }
  const failed = stuck.filter(({ revision }) => !revision?.outdated);
  if (failed.length > 0) {
    const mend = "Mend the cause or undo the change; it goes on once every member is ready.";
    const message = `The roll-out has halted, since ${namesOf(failed)} did not come back. It leaves ${namesOf(outdated)} running. ${mend}`;
    return { next: "halt", message };
  }
  if (strategy === "RollingUpdate") return wait("Kubernetes to replace the pods", stuck.length === 0);
  if (down.length > 0) return wait(`${namesOf(down)} to be in sync`, begun && stuck.length === 0);
  if (members.length !== wanted) return wait(`the cluster to have ${wanted} members`, false);
  if (awaited) return wait(awaited, false);
  const fresh = members.filter(({ revision }) => now - (revision?.since ?? 0) < SETTLE_MS);
  if (fresh.length > 0) return wait(`${namesOf(fresh)} to stay ready`, begun);

  const writer = writerOf(members);
  const member = outdated.findLast((candidate) => candidate !== writer) ?? writer;
  return member ? { next: "replace", member, message: `Replacing ${member.name}. ${progress}` } : { next: "done" };
}

export function isStuck({ crashes, revision }: Pick<Member, "crashes" | "revision">, now: number): boolean {
  return (
    crashes >= MOST_CRASHES || (revision !== undefined && !revision.busy && now - revision.since > RETURN_LIMIT_MS)
  );
}

function namesOf(members: Member[]): string {
  return members.map(({ name }) => name).join(", ");
}
