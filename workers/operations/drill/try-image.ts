import type { Database } from "../../../shared/database/database.ts";
import { TRY_IMAGE, triedImage } from "../../../shared/database/image.ts";
import { requireNamedDatabase } from "../../../shared/database/lookup.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { Drill } from "../../../shared/resources/operations/drill.ts";
import { databaseNamedBy } from "../../../shared/resources/operations/operation-kinds.ts";
import { podOptions } from "../../hosts/task-input.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, type Outcome } from "../../runtime/step.ts";
import type { DrillNotes, DrillRun } from "./notes.ts";

/** A drill's task has the storage's keys, so the right to make a drill must not be enough to choose its image. */
export function imageToTry({ object, services }: DrillRun, database: Database): string | undefined {
  const image = triedImage(object);
  if (image === undefined || (image === database.members.image && services.hosts.agentImage)) return image;
  throw new Refusal(
    "InvalidSpec",
    `The annotation ${TRY_IMAGE} must name spec.pxc.image of a cluster that runs in pods. Remove it.`,
  );
}

export function startsOnly(drill: Drill): boolean {
  return triedImage(drill) !== undefined && !drill.spec?.backupName;
}

/** The main step of a drill that tries an image without a backup: it starts a server on an empty folder. */
export function startImage(run: DrillRun): Promise<Outcome> {
  const { metadata } = run.object;
  return runTask<Drill, DrillNotes, "startImage">(run, {
    action: "startImage",
    prefix: "start",
    doing: "Starting the image as a Galera cluster of one, on an empty folder.",
    retries: 2,
    async prepare() {
      const database = await requireNamedDatabase(run.services.kube, metadata.namespace, databaseNamedBy(run.object));
      // The task gets the members' node selector, service account and runtime class, to run and pull as they do.
      const own = database.members.pod;
      const { resources = own?.resources } = podOptions(database, Object.values(database.storages)[0]);
      return {
        database,
        member: 0,
        apart: true,
        scratch: {},
        pod: { ...own, resources, image: imageToTry(run, database) },
        input: { running: database.status.version },
      };
    },
    async done({ version }) {
      await run.note({ summary: `Image ${triedImage(run.object)} started as a Galera member of version ${version}.` });
      return CONTINUE;
    },
  });
}
