import { isDeepStrictEqual } from "node:util";
import { getDatabase } from "../../../shared/database/kinds.ts";
import { claimKind } from "../../../shared/resources/core.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import { HOUR, memberName, notedDatabase, type RestoreRun, type RestoreStep } from "./notes.ts";

/* Helm and GitOps tools delete a StatefulSet and make it again, and its volumes stay. A restore goes on with the new one. */

/** Long, since only the rollback brings the old data back from where the swap has put it. */
const ROLLBACK_PATIENCE = 30 * 24 * HOUR;
/** The restored data is in place by then, and only its replicas and its safety backup wait. */
const CLOSING_PATIENCE = HOUR / 2;

export const awaitSuccessor: RestoreStep = {
  name: "await-successor",
  state: "Restoring",
  deadlineSeconds: ROLLBACK_PATIENCE,
  skip: (run) => !run.notes.location || !run.notes.staging,
  run: findSuccessor,
};

/** A step that goes on with a successor, and waits a while for one. */
export function withSuccessor(step: RestoreStep): RestoreStep {
  return {
    ...step,
    async run(run) {
      const found = run.notes.location ? await findSuccessor(run) : CONTINUE;
      const isPatient = run.now - (run.notes.missedAt || run.now) < CLOSING_PATIENCE * 1000;
      return found.next === "wait" && isPatient ? found : step.run(run);
    },
  };
}

/** Whether a server may run on files that a rollback is about to move. Nothing has stopped a successor's pods. */
export function mayHaveStarted({ notes }: RestoreRun): boolean {
  return Boolean(notes.swap || (notes.successor && notes.stopping));
}

async function findSuccessor(run: RestoreRun): Promise<Outcome> {
  const { kube } = run.services;
  const [request, location] = [run.noted("request"), run.noted("location")];
  const { namespace, name, uid } = request.into;
  const database = await getDatabase(kube, notedDatabase(request));
  // Its replicas' StatefulSet may have gone too, and may come later.
  const unfit = database?.replicated?.unfit;
  if (database?.metadata.uid === (run.notes.successor ?? uid) && !unfit) return CONTINUE;
  const claim = await kube.get(claimKind, { namespace, name: location.claimName });
  if (claim?.metadata.uid !== location.claimUid || claim.metadata.deletionTimestamp)
    return fail("VolumeDeleted", `Its claim ${location.claimName} was deleted too.`);
  const found =
    database?.replicated && !unfit && (await hostOf(run.services, database).locateData?.(memberName(run, 0)));
  if (database && isDeepStrictEqual(found, location))
    return run.note({ successor: database.metadata.uid, missedAt: 0 }).then(() => CONTINUE);
  // Before the guard, the old data serves as it is, and only a staged copy is left behind.
  if (!run.notes.guarded) return CONTINUE;
  if (!run.notes.missedAt) await run.note({ missedAt: run.now });
  const mend =
    database && !unfit ? `Give ${name} that claim and data folder` : "Create what was deleted again, as it was";
  const message = run.progress.failure
    ? `Its old data is safe on claim ${location.claimName}. ${mend}, and the restore is rolled back.`
    : `${name} or its replicas were deleted, and the restored data is on claim ${location.claimName}. ${mend}, and the restore goes on.`;
  return wait("AwaitingDatabase", unfit ? `${message} ${unfit}` : message);
}
