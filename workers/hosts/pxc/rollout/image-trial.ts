import { createHash } from "node:crypto";
import {
  ACCEPT_IMAGE,
  IMAGE_TRIAL,
  type ImageTrial,
  isAccepted,
  readTrial,
} from "../../../../shared/database/image.ts";
import { refOf } from "../../../../shared/database/kinds.ts";
import { findPolicy } from "../../../../shared/database/policy.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { OPERATION } from "../../../../shared/resources/annotations.ts";
import { drillKind } from "../../../../shared/resources/operations/drill.ts";
import { hasEnded } from "../../../../shared/resources/operations/operation-kinds.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Run } from "../../../runtime/run.ts";
import type { MembersView } from "../../host.ts";
import type { Capability, Findings } from "../cluster/capability.ts";
import { copyUnderWay, restoreUnderWay } from "../cluster/under-way.ts";
import { type Operation, type TrialObject, trialDrills, trialObjects, trialStorage } from "./trial-objects.ts";

/** Holds a new image back from the members until there is a backup, and the image has restored and opened it. */
export function imageTrial(disabledKinds: readonly string[]): Capability {
  return {
    name: "image-trial",
    async tend({ run, view }) {
      const image = run.object.spec?.pxc?.image;
      let trial = readTrial(run.object);
      const isNew = image && view.image && image !== view.image && !isAccepted(run.object);
      if (trial && !(isNew && trial.image === image)) {
        await abandon(run, trial);
        trial = undefined;
      }
      // A restore goes back to the working image, and the new one must wait until it has ended.
      if (trial?.passed && run.object.metadata.annotations?.[OPERATION]) await save(run, { ...trial, passed: false });
      if (!isNew || !view.template || view.template.image === image || view.wanted === 0) return {};
      if (trial?.passed) return { pending: [`Image ${image} has passed its trial.`] };
      return advance(run, view, trial ?? (await begin(run, image)), disabledKinds);
    },
  };
}

async function advance(
  run: Run<PxcCluster>,
  view: MembersView,
  trial: ImageTrial,
  disabledKinds: readonly string[],
): Promise<Findings> {
  const { kube } = run.services;
  const cluster = run.object;
  const waiting = (what: string): Findings => ({
    pending: [`The members keep their image until ${trial.image} has passed its trial. Waiting for ${what}`],
  });
  const restore = await restoreUnderWay(kube, cluster);
  if (restore) return waiting(`${restore}.`);

  const storageName = trialStorage(cluster, await findPolicy(kube, refOf(cluster)));
  const objects = trialObjects(cluster, trial, storageName, disabledKinds);
  const off = objects.find(({ kind }) => disabledKinds.includes(kind.kind));
  if (off) throw refusal(trial, `it needs the kind ${off.kind.kind}, which REFLOAT_DISABLED_KINDS switches off.`);
  const found = await Promise.all(objects.map(({ kind, object }) => kube.get(kind, object.metadata)));
  // Retention may have pruned a trial's backup or drill that has done its part.
  const index = found.findLastIndex((one) => one?.status?.state === "Succeeded" && !one.metadata.deletionTimestamp) + 1;
  const due = objects[index];
  if (due) {
    const isBackup = due.kind !== drillKind;
    if (isBackup && !view.members.some(({ ready }) => ready))
      return waiting(`a ready member to back up. ${workaround(trial)}`);
    return waiting(await follow(run, trial, due, found[index]));
  }

  const backup = await copyUnderWay(kube, cluster);
  if (backup) return waiting(`${backup}.`);
  const message = storageName
    ? `Image ${trial.image} has restored and checked backup ${objects[1]?.object.metadata.name}.`
    : `Image ${trial.image} starts, but goes to the members with no backup and no trial on their data, since spec.backup.storages is empty.`;
  const [type, reason] = storageName ? (["Normal", "ImagePassed"] as const) : (["Warning", "NoBackupTaken"] as const);
  await run.event({ type, reason, message, once: `image-${trial.id}` });
  await save(run, { ...trial, passed: true });
  return { pending: [message], recheckMs: 0 };
}

/** Creates the operation, or says how far it is. */
async function follow(
  run: Run<PxcCluster>,
  trial: ImageTrial,
  { kind, object }: TrialObject,
  live: Operation | undefined,
): Promise<string> {
  const name = `${kind.kind} ${object.metadata.name}`;
  if (!live) await run.services.kube.create(kind, object);
  if (live?.metadata.deletionTimestamp) return `${name} to go.`;
  const { state, reason, message, error, progress, backupName } = live?.status ?? {};
  if (state !== "Failed") return `${name}. ${message ?? error ?? progress ?? ""}`.trim();
  if (reason === "IncompatibleVersion" && backupName)
    throw refusal(trial, `it is of another series, which cannot restore the backup just taken. See ${name}.`);
  throw refusal(trial, `${name} failed. ${message ?? error} Delete it to try again, or set spec.pxc.image back.`);
}

function refusal(trial: ImageTrial, why: string): Refusal {
  return new Refusal("ImageRefused", `No member was given image ${trial.image}: ${why} ${workaround(trial)}`);
}

function workaround({ image }: ImageTrial): string {
  return `To go on without a trial, set the cluster's annotation ${ACCEPT_IMAGE} to ${image}.`;
}

async function begin(run: Run<PxcCluster>, image: string): Promise<ImageTrial> {
  const { uid, resourceVersion } = run.object.metadata;
  const trial = { image, id: createHash("sha256").update(`${uid}/${resourceVersion}`).digest("hex").slice(0, 8) };
  await save(run, trial);
  return trial;
}

/** Gives up a trial. Its backup is left to finish, and its findings stay. */
async function abandon(run: Run<PxcCluster>, { id }: ImageTrial): Promise<void> {
  const { kube } = run.services;
  const { namespace, name: cluster } = run.object.metadata;
  for (const name of trialDrills(cluster, id)) {
    const drill = await kube.get(drillKind, { namespace, name });
    if (drill && !hasEnded(drill)) await kube.delete(drillKind, drill.metadata);
  }
  await run.patchMetadata({ annotations: { [IMAGE_TRIAL]: null } });
}

function save(run: Run<PxcCluster>, trial: ImageTrial): Promise<void> {
  return run.patchMetadata({ annotations: { [IMAGE_TRIAL]: JSON.stringify(trial) } });
}
