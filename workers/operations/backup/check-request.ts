import { withBandwidth } from "../../../shared/database/bandwidth.ts";
import { withKeys } from "../../../shared/database/encryption/encryption.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { checkSecrets, findStorage, remoteStorage, requireNamedDatabase } from "../../../shared/database/lookup.ts";
import { shownStorage } from "../../../shared/database/operations/locate.ts";
import { isSafetyBackup } from "../../../shared/database/operations/safety-backups.ts";
import { refuseUnsafeOptions } from "../../../shared/engines/mysql/extra-args.ts";
import { Refusal } from "../../../shared/errors.ts";
import { ENCRYPTION_SECRET } from "../../../shared/resources/annotations.ts";
import { databaseNamedBy } from "../../../shared/resources/operations/operation-kinds.ts";
import { BACKUP_FIELDS } from "../../../shared/resources/percona/served-fields.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import { refuseOwnVariables } from "../../runtime/own-variables.ts";
import { CONTINUE, wait } from "../../runtime/step.ts";
import { noteEngine, settleTarget, withTargetRef } from "../../runtime/target.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import { wantsIncremental } from "./choose-base.ts";
import { claimName } from "./destination.ts";
import type { BackupNotes, BackupRun, BackupStep } from "./notes.ts";
import { requireSafety } from "./safety-backup.ts";

/** One `kubectl apply` may create a backup a moment before its database or its Secret. */
const GRACE_SECONDS = 2;

export const checkRequest: BackupStep = {
  name: "check",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    await settleTarget(run);
    await warnOfUnservedFields(run, withTargetRef(run.object, [...Object.keys(BACKUP_FIELDS), "type"]));
    if (isSafetyBackup(run.object)) {
      requireSafety(run.object);
      if (!run.object.spec?.storageName) return CONTINUE;
    }
    try {
      const notes = await resolve(run);
      // The annotation lets a restore find the keys even after the policy has gone.
      const secretName = notes.storage?.encryption?.current?.secretName;
      if (secretName) await run.patchMetadata({ annotations: { [ENCRYPTION_SECRET]: secretName } });
      await run.note(notes);
      return CONTINUE;
    } catch (error) {
      if (error instanceof Refusal && run.secondsInStep < GRACE_SECONDS) return wait(error.reason, error.message, 500);
      throw error;
    }
  },
};

async function resolve(run: BackupRun): Promise<Partial<BackupNotes>> {
  const {
    object,
    services: { kube },
  } = run;
  const { spec = {}, metadata } = object;
  const database = await requireNamedDatabase(kube, metadata.namespace, databaseNamedBy(object));
  await noteEngine(run, database);
  const block = findStorage(database, spec.storageName, "spec.storageName");
  refuseUnsafeOptions(spec, block);
  refuseOwnVariables(spec.containerOptions, block);
  const place: Storage =
    block.type === "filesystem"
      ? { type: "filesystem", claimName: claimName(metadata), prefix: "" }
      : remoteStorage(database, spec.storageName, "spec.storageName");
  const storage = await withBandwidth(kube, refOf(database), "backups", await withKeys(kube, refOf(database), place));
  await checkSecrets(kube, metadata.namespace, storage);
  const defaults = database.backups.limits;
  const limits = {
    ...defaults,
    starting: spec.startingDeadlineSeconds ?? defaults.starting,
    running: spec.runningDeadlineSeconds ?? defaults.running,
    active: spec.activeDeadlineSeconds ?? defaults.active,
    suspended: spec.suspendedDeadlineSeconds ?? defaults.suspended,
  };
  return {
    cluster: database.metadata.name,
    kind: database.kind,
    storage,
    containerOptions: spec.containerOptions,
    limits,
    serial: database.backups.serial,
    incremental: wantsIncremental(object),
    shown: { ...shownStorage(database, block, storage), storageName: spec.storageName },
  };
}
