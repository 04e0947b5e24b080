import { Refusal } from "../../../shared/errors.ts";
import { abridged } from "../../../shared/format.ts";
import { upgradeKind } from "../../../shared/resources/operations/upgrade.ts";
import { scratchFor } from "../../hosts/task-input.ts";
import { ProgressRecord } from "../../runtime/progress-record.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, OperationRun } from "../../runtime/step.ts";
import { type UpgradeRun, upgradeNotes } from "../upgrade/notes.ts";
import { onVolume } from "../upgrade/task-plan.ts";
import { buildCopy, untilListening } from "./build-copy.ts";
import { callerOf } from "./check-request.ts";
import type { PreviewRun, PreviewStep } from "./notes.ts";
import { serveCopy } from "./serve-copy.ts";

/* A preview of the copy that an online upgrade holds. It lasts only as long as the hold. */

const RECHECK_MS = 2000;

export const checkUpgrade: PreviewStep = {
  name: "check",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    const { upgradeName: name = "", backupName, pitr } = run.object.spec ?? {};
    if (backupName || pitr)
      throw new Refusal("InvalidSpec", "spec.upgradeName needs no backup. Leave out spec.backupName and spec.pitr.");
    const caller = callerOf(run.object);
    const { object } = await requireHeld(run, name);
    await run.note({ upgrade: { name, uid: object.metadata.uid, caller } });
    return CONTINUE;
  },
};

export const copyUpgraded: PreviewStep = {
  ...buildCopy,
  async run(run) {
    const { name, caller } = run.noted("upgrade");
    const upgrade = await requireHeld(run, name);
    return runTask(run, {
      action: "postgres-preview-upgrade",
      doing: `Copying the data of upgrade ${name} into scratch space.`,
      ...untilListening(run),
      async prepare() {
        const plan = await onVolume(upgrade, caller);
        return { ...plan, scratch: await scratchFor(run.services.kube, plan.database) };
      },
    });
  },
};

export const serveUpgraded: PreviewStep = {
  ...serveCopy,
  async run(run) {
    if (!(await findHeld(run, run.noted("upgrade").name))) return run.note({ ended: "HoldEnded" }).then(() => CONTINUE);
    const outcome = await serveCopy.run(run);
    return outcome.next === "wait" ? { ...outcome, recheckMs: RECHECK_MS } : outcome;
  },
};

async function requireHeld(run: PreviewRun, name: string): Promise<UpgradeRun> {
  const upgrade = await findHeld(run, name);
  if (upgrade) return upgrade;
  const problem = `spec.upgradeName is "${abridged(name)}", and no Upgrade of that name is held.`;
  throw new Refusal("UpgradeNotHeld", `${problem} Name one whose status.online.held is true.`);
}

async function findHeld(
  { services, object: preview, notes }: PreviewRun,
  name: string,
): Promise<UpgradeRun | undefined> {
  const object = await services.kube.get(upgradeKind, { namespace: preview.metadata.namespace, name });
  if (!object || object.metadata.deletionTimestamp) return undefined;
  if (object.metadata.uid !== (notes.upgrade?.uid ?? object.metadata.uid)) return undefined;
  const record = await ProgressRecord.read(services.kube, object.kind, object.metadata);
  const progress = record.isOf(object) ? record.progressOf(object) : undefined;
  if (progress?.step !== "hold") return undefined;
  const definition = { kind: upgradeKind, queue: "upgrade", notes: upgradeNotes } as const;
  const upgrade: UpgradeRun = new OperationRun(services, definition, object, { record, progress });
  // A copy that is open does not depend on the upgrade's own, which may have begun again.
  return upgrade.notes.approvedAt === undefined && (upgrade.notes.following?.held || notes.open) ? upgrade : undefined;
}
