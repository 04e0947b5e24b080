import { z } from "zod";
import { SYSTEM_USERS, type SystemUser } from "../../../../shared/engines/mysql/system-users.ts";
import { alsoKey, REVISION_KEY } from "../../../agent/protocol/member-settings.ts";

/** On the internal Secret, and always written together with the data that it describes. */
export const ROTATION = "refloat.dev/rotation";

export const rotationSchema = z.object({
  /**
   * `accept`: members take the new passwords beside the old. `switch`: the new ones are handed out.
   * `discard`: members drop the second password.
   */
  step: z.enum(["accept", "switch", "discard"]),
  users: z.array(z.enum(SYSTEM_USERS)),
  /** The revision that a member reports once it accepts both passwords. */
  revision: z.string().default(""),
  /** The UIDs of the pods that were given an old password. */
  holders: z.array(z.string()).default([]),
});

export type Rotation = z.infer<typeof rotationSchema>;

/** A Secret's data, in base 64. */
type Data = Record<string, string | undefined>;

export interface Situation {
  wanted: Data;
  internal: Data;
  rotation: Rotation | undefined;
  /** Every member that runs or is to run. `reached` is the revision that it reports while it serves. */
  members: { name: string; serves: boolean; reached?: string }[];
  /** The pods that have a password of one of `rotation.users` in their environment. */
  holders: { name: string; uid: string }[];
  /** Differs from that of any earlier step. */
  newRevision: string;
}

export type RotationStep =
  | { next: "await-members"; names: string[] }
  | { next: "await-holders"; names: string[] }
  /** A merge patch of the internal Secret. */
  | { next: "write"; data: Record<string, string | null>; rotation: Rotation | undefined; finished?: SystemUser[] };

export function changedUsers(wanted: Data, internal: Data): SystemUser[] {
  return SYSTEM_USERS.filter((user) => wanted[user] && wanted[user] !== internal[user]);
}

/** If the annotation is lost half way, the data still shows that there are second passwords to drop. */
export function isAtRest(wanted: Data, internal: Data, rotation: Rotation | undefined): boolean {
  return !rotation && !internal[REVISION_KEY] && changedUsers(wanted, internal).length === 0;
}

/** At every step, each member accepts every password that the internal Secret has given to a pod which still runs. */
export function planRotation({ wanted, internal, rotation, members, holders, newRevision }: Situation): RotationStep {
  const changed = changedUsers(wanted, internal);
  const each = (users: readonly SystemUser[], entry: (user: SystemUser) => [string, string | null | undefined]) =>
    Object.fromEntries(users.map(entry).map(([key, value]) => [key, value ?? null]));
  const noSeconds = { ...each(SYSTEM_USERS, (user) => [alsoKey(user), null]), [REVISION_KEY]: null };

  if (members.length === 0) {
    const finished = [...new Set([...changed, ...(rotation?.users ?? [])])];
    const data = { ...noSeconds, ...each(changed, (user) => [user, wanted[user]]) };
    return { next: "write", data, rotation: undefined, finished };
  }

  // Until the switch nobody has been given a new password, so a further change simply takes its place.
  const isStale = (user: SystemUser): boolean =>
    internal[alsoKey(user)] !== (changed.includes(user) ? wanted[user] : undefined);
  if (!rotation || (rotation.step === "accept" && SYSTEM_USERS.some(isStale))) {
    if (changed.length === 0) return { next: "write", data: noSeconds, rotation: discarding([]) };
    const seconds = each(changed, (user) => [alsoKey(user), wanted[user]]);
    return {
      next: "write",
      data: { ...noSeconds, ...seconds, [REVISION_KEY]: Buffer.from(newRevision).toString("base64") },
      rotation: { step: "accept", users: changed, revision: newRevision, holders: [] },
    };
  }

  const { step, users, revision } = rotation;
  if (step === "switch") {
    const names = holders.filter(({ uid }) => rotation.holders.includes(uid)).map(({ name }) => name);
    if (names.length > 0) return { next: "await-holders", names };
    return { next: "write", data: noSeconds, rotation: discarding(users) };
  }
  // A member that is starting may have read its files before they changed, so the switch waits for it too.
  const behind = members.filter(({ serves, reached }) => (step === "accept" || serves) && reached !== revision);
  if (behind.length > 0) return { next: "await-members", names: behind.map(({ name }) => name) };
  if (step === "discard") return { next: "write", data: {}, rotation: undefined, finished: users };
  return {
    next: "write",
    data: {
      ...each(users, (user) => [user, internal[alsoKey(user)]]),
      ...each(users, (user) => [alsoKey(user), internal[user]]),
    },
    rotation: { ...rotation, step: "switch", holders: holders.map(({ uid }) => uid) },
  };
}

function discarding(users: SystemUser[]): Rotation {
  return { step: "discard", users, revision: "", holders: [] };
}
