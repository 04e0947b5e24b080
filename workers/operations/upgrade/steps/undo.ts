import { readingKeys } from "../../../../shared/database/encryption/encryption.ts";
import { majorOf } from "../../../../shared/engines/postgres/major-version.ts";
import { newTimeline, timelinePrefix } from "../../../../shared/recovery/timeline-id.ts";
import { findManifest } from "../../../../shared/repository/manifest.ts";
import type { Manifest } from "../../../../shared/repository/manifest-schema.ts";
import { snapshotFolders } from "../../../../shared/repository/snapshot-layout.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { UPGRADE_KINDS } from "../../../../shared/resources/operations/upgrade.ts";
import { storageUrl } from "../../../../shared/storage/storage-from-spec.ts";
import type { SnapshotPlace } from "../../../agent/protocol/tasks.ts";
import { recordedProgress } from "../../../runtime/progress-record.ts";
import { runTask } from "../../../runtime/run-task.ts";
import { fail } from "../../../runtime/step.ts";
import { requireDatabase } from "../database.ts";
import {
  continueWith,
  LONG_DEADLINE_SECONDS,
  SHORT_DEADLINE_SECONDS,
  type UpgradeNotes,
  type UpgradeRun,
  type UpgradeStep,
} from "../notes.ts";
import { asFound } from "../task-plan.ts";
import { beginRehearsal, judge } from "./rehearse.ts";
import { snapshotsFolder, useStore } from "./snapshot.ts";
import { changeData } from "./switch-over.ts";

const UID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

export const findSnapshot: UpgradeStep = {
  name: "find-snapshot",
  state: "Rehearsing",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  cancellable: true,
  async run(run) {
    const { undoes = "", to, cluster } = run.noted("plan");
    const whole: (SnapshotPlace & { manifest: Manifest })[] = [];
    for (const place of await candidates(run, undoes)) {
      const { tail } = snapshotFolders(place.folder);
      const manifest = await useStore(run, place.storage, (store) => findManifest(store, tail));
      if (manifest) whole.push({ ...place, manifest });
    }
    // Attempts that failed may have had the same name.
    whole.sort((a, b) => a.manifest.consistentAt.localeCompare(b.manifest.consistentAt));
    const newest = whole.findLast(({ manifest }) => manifest.database.uid === cluster.uid) ?? whole.at(-1);
    if (!newest) {
      return fail(
        "SnapshotNotFound",
        `No whole snapshot of ${cluster.name} by upgrade ${undoes} is stored: it took none, or retention has deleted it. ` +
          "Check spec.undo.upgradeName, and the storage of the BackupPolicy.",
      );
    }
    const { storage, folder, manifest } = newest;
    if (majorOf(manifest.version) !== to) {
      const holds = `${storageUrl(storage, folder)} holds PostgreSQL ${manifest.version}, not ${to}.`;
      return fail("SnapshotOfOtherVersion", `${holds} Correct spec.toPostgresVersion.`);
    }
    // A database of the same name may share the bucket, or have had the name before.
    const foreign: Finding = {
      check: "SnapshotOwner",
      severity: "risk",
      problem: `${storageUrl(storage, folder)} was taken from another ${cluster.name}, whose uid is ${manifest.database.uid}.`,
      mend: "Make sure that this one was made again from that one's volumes.",
    };
    const storageFinding = manifest.database.uid === cluster.uid ? run.notes.storageFinding : foreign;
    await run.note({ storageFinding });
    if (storageFinding === foreign) {
      const outcome = await judge(run, { findings: [] });
      if (outcome.next !== "continue") return outcome;
    }
    const keys = await readingKeys(run.services.kube, [run.object, await requireDatabase(run)]);
    const source = { storage: { ...storage, ...keys }, folder };
    return continueWith(run, { source, sourceTime: manifest.consistentAt });
  },
};

export const stageSnapshot: UpgradeStep = {
  name: "stage-snapshot",
  state: "Rehearsing",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  cancellable: true,
  async run(run) {
    await beginRehearsal(run);
    return runTask(run, {
      action: "postgres-stage-snapshot",
      doing: "Restoring the snapshot beside the database.",
      prepare() {
        const { namespace, uid } = run.object.metadata;
        const prefix = timelinePrefix({ namespace, name: run.noted("plan").cluster.name });
        return asFound(run, { source: run.noted("source"), next: { id: newTimeline(prefix, uid), prefix } });
      },
      async done({ findings, fork }) {
        if (fork) await run.note({ fork });
        return judge(run, { findings });
      },
    });
  },
};

export const swapInSnapshot: UpgradeStep = {
  name: "swap-in-snapshot",
  state: "Upgrading",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  run: (run) => changeData(run, "postgres-swap-in-snapshot", "Putting the snapshot in place of the data."),
};

/** The upgrade knows where its snapshot is, even if the policy has changed. Once it is deleted, the storage does. */
async function candidates(run: UpgradeRun, name: string): Promise<SnapshotPlace[]> {
  const parent = snapshotsFolder(run);
  for (const kind of UPGRADE_KINDS) {
    const upgrade = await run.services.kube.get(kind, { namespace: run.object.metadata.namespace, name });
    const progress = upgrade && (await recordedProgress(run.services.kube, upgrade));
    const { snapshot, snapshotWhole }: Partial<UpgradeNotes> = progress?.notes ?? {};
    if (snapshotWhole && snapshot?.folder.startsWith(parent)) {
      return [{ ...snapshot, storage: { ...snapshot.storage, encryption: undefined } }];
    }
  }
  const storage = run.notes.snapshot?.storage;
  if (!storage) return [];
  return (await useStore(run, storage, (store) => store.folders(parent)))
    .filter((folder) => folder.startsWith(`${name}-`) && UID.test(folder.slice(name.length + 1)))
    .map((folder) => ({ storage, folder: parent + folder }));
}
