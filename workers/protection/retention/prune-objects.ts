import type { Database } from "../../../shared/database/database.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { deletesItsData, listBackups } from "../../../shared/database/operations/backups.ts";
import { marksOf } from "../../../shared/database/retention/object-facts.ts";
import type { Survey } from "../../../shared/database/retention/survey-backups.ts";
import type { KubeClient, KubeObject } from "../../../shared/kube/kube-client.ts";
import type { Decision } from "../../../shared/recovery/retention/decide.ts";
import { dropped, type Verdict } from "../../../shared/recovery/retention/verdict.ts";
import { deleteHolder } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { DELETE_FINALIZERS } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { kindOf } from "../../../shared/resources/operations/operation-kinds.ts";

const MOST_OBJECTS = 20;

export type Pruned = (verdict: Verdict) => Promise<void>;

/** Deletes the oldest of the dropped backups, whose finalizers do the rest. Returns whether any was dropped. */
export async function pruneBackups(
  kube: KubeClient,
  database: Database,
  { decision, objects, proof }: Survey,
  pruned: Pruned,
): Promise<boolean> {
  const judged = [...decision.backups, ...decision.safetyBackups];
  const going = dropped(judged)
    .filter(({ subject }) => proof || subject.state === "failed")
    .reverse()
    .slice(0, MOST_OBJECTS);
  if (going.length === 0) return false;
  // Reading storage took a while. If a backup was deleted, held or marked meanwhile, the decision is void.
  const fresh = await listBackups(kube, refOf(database));
  const isAsJudged = ({ subject }: Decision["backups"][number]): boolean =>
    subject.state === "unfinished" ||
    subject.state === "deleting" ||
    marksOf(find(fresh, subject)) === marksOf(find(objects, subject));
  if (!judged.every(isAsJudged)) return true;

  for (const { subject, verdict } of going) {
    let backup = find(fresh, subject) as Backup;
    // The finalizer also makes the deletion wait for a restore that has begun just now.
    if (!deletesItsData(backup) && !subject.dataStays && subject.state !== "failed") {
      const { resourceVersion, finalizers = [] } = backup.metadata;
      const metadata = { resourceVersion, finalizers: [...finalizers, DELETE_FINALIZERS[0]] };
      backup = await kube.patch(kindOf(backup), backup.metadata, { metadata });
    }
    await deleteHolder(kube, kindOf(backup), backup, proof ?? DeletionProof.worthless(subject.state !== "failed"));
    await pruned(verdict);
  }
  return true;
}

export async function pruneDrills(kube: KubeClient, { decision, objects }: Survey): Promise<void> {
  for (const { subject } of dropped(decision.drills).reverse().slice(0, MOST_OBJECTS)) {
    const drill = find(objects, subject);
    if (drill) await deleteUnchanged(kube, drill);
  }
}

export function find<T extends KubeObject>(
  objects: T[],
  { kind, name }: { kind: string; name: string },
): T | undefined {
  return objects.find((object) => object.kind === kind && object.metadata.name === name);
}

function deleteUnchanged(kube: KubeClient, object: KubeObject): Promise<void> {
  const { uid, resourceVersion } = object.metadata;
  return kube.delete(kindOf(object), object.metadata, { preconditions: { uid, resourceVersion } });
}
