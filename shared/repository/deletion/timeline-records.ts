import type { ObjectStore } from "../../storage/object-store.ts";
import { NAMES_RECORD, readFork, timelineFolder } from "../timeline.ts";
import { deleteMarker, deleteObjects } from "./delete.ts";
import type { DeletionProof } from "./proof.ts";

/** The records that name the timeline's owner are deleted last, so that the next run can finish a killed one's work. */
export async function deleteTimelineRecords(store: ObjectStore, id: string, proof: DeletionProof): Promise<void> {
  const folder = timelineFolder(id);
  const fork = await readFork(store, id);
  await store.abortUploads(`${folder}/`);
  if (fork) await deleteMarker(store, `${timelineFolder(fork.parent)}/children/${id}`);
  for (const record of [NAMES_RECORD, "fork.json", "head.json"])
    await deleteObjects(store, [`${folder}/${record}`], proof);
}
