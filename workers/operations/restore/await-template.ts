import type { Member, MembersView } from "../../hosts/host.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { CONTINUE, wait } from "../../runtime/step.ts";
import { HOUR, type RestoreStep } from "./notes.ts";
import { targetDatabase } from "./target-database.ts";

const RECHECK_MS = 2000;

/** Waits out a broken roll-out: a restore starts all members from the present template, and reverts only an image. */
export const awaitTemplate: RestoreStep = {
  name: "await-rollout",
  state: "Restoring",
  deadlineSeconds: 48 * HOUR,
  cancellable: true,
  skip: (run) => run.notes.stopping !== undefined,
  async run(run) {
    const member = failingOnTemplate(await hostOf(run.services, await targetDatabase(run)).members());
    if (!member) return CONTINUE;
    const why = `The restore has not stopped the database: every member would get the pod with which ${member.name} has not come back.`;
    const mend = "Mend the cause or undo the change to the cluster.";
    return wait("RolloutHalted", `${why} ${mend} ${member.name}: ${member.problem ?? "It is not ready."}`, RECHECK_MS);
  },
};

/** A member that fails on the new template while others serve on the old. If none serves, the data may be the cause. */
export function failingOnTemplate({ members, image }: Pick<MembersView, "members" | "image">): Member | undefined {
  const serving = members.filter(({ ready }) => ready);
  if (serving.length === 0 || serving.some(({ revision }) => !revision?.outdated)) return undefined;
  return members.find(
    ({ revision, crashes }) =>
      revision && !revision.outdated && revision.image === image && (crashes > 0 || !revision.busy),
  );
}
