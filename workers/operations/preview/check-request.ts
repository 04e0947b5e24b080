import { X509Certificate } from "node:crypto";
import type { Database } from "../../../shared/database/database.ts";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { listRecords, placesOf } from "../../../shared/database/history/load-history.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { checkSecrets, requireNamedDatabase } from "../../../shared/database/lookup.ts";
import { otherSites } from "../../../shared/database/mirrors.ts";
import { refuseDeleted } from "../../../shared/database/operations/backups.ts";
import { imageForBackup } from "../../../shared/database/operations/before-upgrade.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { isSafetyBackup, isStored, noSafetyReplay } from "../../../shared/database/operations/safety-backups.ts";
import { configuredReplaySettings } from "../../../shared/engines/mysql/replay-settings.ts";
import { Refusal } from "../../../shared/errors.ts";
import { abridged } from "../../../shared/format.ts";
import { parseTarget } from "../../../shared/recovery/target.ts";
import { TIMELINE, UNSAFE_PITR } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { IDLE_SECONDS, type Preview, previewSpec } from "../../../shared/resources/operations/preview.ts";
import type { PreviewInput } from "../../agent/protocol/tasks.ts";
import { archivesForTask } from "../../hosts/task-input.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { noteEngine } from "../../runtime/target.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import type { PreviewRequest, PreviewRun, PreviewStep } from "./notes.ts";

const LONGEST_CERTIFICATE = 4096;

export const checkRequest: PreviewStep = {
  name: "check",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    await warnOfUnservedFields(run, Object.keys(previewSpec.shape));
    const request = await resolve(run);
    await checkSecrets(run.services.kube, run.object.metadata.namespace, request);
    await run.note({ request });
    return CONTINUE;
  },
};

async function resolve(run: PreviewRun): Promise<PreviewRequest> {
  const { kube } = run.services;
  const { spec = {}, metadata } = run.object;
  const { namespace, annotations = {} } = metadata;
  const caller = callerOf(run.object);
  const target = spec.pitr && parseTarget(spec.pitr);
  if (!spec.targetRef?.name)
    throw new Refusal("ClusterNotNamed", "spec.targetRef is empty. Set it to the kind and the name of a database.");
  const database = await requireNamedDatabase(kube, namespace, spec.targetRef);
  await noteEngine(run, database);
  const records = await listRecords(kube, database);
  const backup = storedBackup(database, records.backups, spec.backupName);
  const backupName = backup.metadata.name;
  if (target && isSafetyBackup(backup)) throw noSafetyReplay(backupName);
  const keys = {
    ...(await readingKeys(kube, [run.object, backup, database])),
    ...(await otherSites(kube, [database, ...records.sources])),
  };
  const { storage, folder } = locateBackup(backup.status ?? {}, database, `${backupName}'s status`);
  const pitr = target && {
    target,
    timeline: annotations[TIMELINE],
    crossGaps: UNSAFE_PITR in annotations,
    archives: await archivesForTask(kube, namespace, placesOf(records), keys),
    lineage: lineageOf(database, records.sources),
    settings: configuredReplaySettings(database),
  };
  return {
    database: spec.targetRef,
    backupName,
    storageName: backup.status?.storageName,
    image: imageForBackup(database, backup),
    input: { ...caller, backup: { storage: { ...storage, ...keys }, folder }, pitr },
  };
}

export function callerOf({ metadata, spec = {} }: Preview): Pick<PreviewInput, "clientCertificate" | "idleSeconds"> {
  // Whoever may only patch a Preview could otherwise put a certificate of their own into somebody else's.
  if (metadata.generation !== 1)
    throw new Refusal("SpecEdited", "Its spec was edited after it was created. Create another Preview instead.");
  const { least, usual, most } = IDLE_SECONDS;
  const { idleSeconds = usual, clientCertificate = "" } = spec;
  if (idleSeconds < least || idleSeconds > most)
    throw new Refusal("InvalidSpec", `spec.idleSeconds is ${idleSeconds}. Set it to ${least} to ${most}.`);
  if (isOneCertificate(clientCertificate)) return { clientCertificate, idleSeconds };
  const mend =
    "Set it to one self-signed certificate as PEM, without its key. `refloat sql NAME --at POINT` does that.";
  throw new Refusal("InvalidSpec", `spec.clientCertificate is not valid. ${mend}`);
}

function isOneCertificate(pem: string): boolean {
  if (pem.length > LONGEST_CERTIFICATE || pem.match(/-----BEGIN /g)?.length !== 1) return false;
  try {
    const certificate = new X509Certificate(pem);
    return certificate.verify(certificate.publicKey);
  } catch {
    return false;
  }
}

function storedBackup({ metadata }: Database, backups: readonly Backup[], name = ""): Backup {
  const backup = backups.findLast((one) => one.metadata.name === name);
  if (!backup) {
    const problem = `spec.backupName is "${abridged(name)}", and ${metadata.name} has no such backup.`;
    throw new Refusal("BackupNotFound", `${problem} Name one that \`refloat list ${metadata.name}\` shows.`);
  }
  refuseDeleted(backup);
  if (isSafetyBackup(backup) ? isStored(backup) : backup.status?.state === "Succeeded") return backup;
  throw new Refusal(
    "BackupNotSucceeded",
    `Backup "${name}" is not whole in a storage. Name another in spec.backupName.`,
  );
}
