import { readAvoided, splitAvoided } from "../../../shared/database/avoided.ts";
import { getDatabase } from "../../../shared/database/kinds.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { type Outcome, wait } from "../../runtime/step.ts";
import { type BackupNotes, type BackupRun, notedDatabase } from "./notes.ts";

/** Stops a copy on a member whose machine is turning unhealthy, if another is ready. Undefined once it may go on. */
export async function leaveAvoidedMember(run: BackupRun): Promise<Outcome | undefined> {
  const { source, leaving, holder } = run.notes;
  if (!source || source === holder || !(leaving || (await hasBetterMember(run, source)))) return undefined;
  await run.note({ leaving: true });
  const cause = `The machine of member ${source} is turning unhealthy.`;
  const { namespace, uid } = run.object.metadata;
  // Two copies at once would write the same parts.
  if (!(await run.services.platform.tasks.removeAll(namespace, uid)))
    return wait(
      "MovingOffMember",
      `${cause} The copy starts again on another member once its task there has stopped.`,
      500,
    );
  await startAgain(run, cause, { leaving: undefined });
  return undefined;
}

/** Sends the copy to the one member that has all the rows. */
export async function moveToHolder(
  run: BackupRun,
  { moveTo: holder, cause }: { moveTo: string; cause: string },
): Promise<Outcome> {
  await startAgain(run, cause, { holder });
  return wait("MovingOffMember", `${cause} The copy starts there.`, 0);
}

function startAgain(run: BackupRun, cause: string, notes: Partial<BackupNotes>): Promise<void> {
  return run.saveProgress({
    retry: { count: (run.progress.retry?.count ?? 0) + 1, notBefore: new Date(run.now).toISOString(), cause },
    notes: { ...run.progress.notes, ...notes, source: undefined },
  });
}

async function hasBetterMember(run: BackupRun, source: string): Promise<boolean> {
  const { kube } = run.services;
  const database = await getDatabase(kube, notedDatabase(run));
  if (!database || database.replicated || !readAvoided(database)?.members.includes(source)) return false;
  const { members } = await hostOf(run.services, database).members();
  return splitAvoided(database, members).preferred.some(({ ready }) => ready);
}
