import { messageOf, Refusal } from "../../../shared/errors.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { recordEvent } from "../../../shared/kube/events.ts";
import { isConflict } from "../../../shared/kube/kube-client.ts";
import type { Reconcile, RunResult } from "../../../shared/queue/work-key.ts";
import {
  resourceBindingKind,
  type Target,
  targetsOf,
  UPGRADED,
  type Work,
} from "../../../shared/resources/fleet/resource-binding.ts";
import { UPGRADE_KINDS } from "../../../shared/resources/operations/upgrade.ts";
import { Run, type Services, type Wiring } from "../../runtime/run.ts";
import { karmadaRuns, LAPSE_RECHECK_MS } from "./karmada-lease.ts";
import { isAmong, isDatabase, isOperation } from "./kinds.ts";
import { BINDING_FINALIZER, TEMPLATE_UID } from "./names.ts";
import { earlierRuns } from "./order/earlier-runs.ts";
import { orderImageChange } from "./order/image-order.ts";
import { type Pacing, UNPACED } from "./order/pacing.ts";
import { orderUpgrade } from "./order/upgrade-order.ts";
import { seedTargets } from "./seed/seed.ts";
import type { SeedContext } from "./seed/seed-member.ts";
import { type BindingRun, type Findings, report } from "./status/report.ts";
import { readTemplate, type Template } from "./template.ts";
import { cleanManifest } from "./works/manifest.ts";
import { orphansOf } from "./works/orphans.ts";
import { withReplicas } from "./works/replicas.ts";
import { Works } from "./works/works.ts";

/** Templates of most kinds are not watched, so this is how their changes are noticed. */
const TEMPLATE_RECHECK_MS = 30_000;
const PROBLEM_RECHECK_MS = 5000;

/** Keeps one Work in each of a ResourceBinding's targets, and reports what the members make of them. */
export function binding(services: Services, { settings }: Wiring): Reconcile {
  const { karmadaLease, applyKinds } = settings;
  const isKarmadas = karmadaRuns(services.kube, karmadaLease);
  return async (key) => {
    const object = await services.kube.get(resourceBindingKind, key);
    if (!object) return {};
    const run = new Run(services, resourceBindingKind, object);
    if (await isKarmadas()) {
      const message = `Karmada holds the Lease ${karmadaLease?.namespace}/${karmadaLease?.name}, so Refloat leaves this binding to it. If its binding controller is switched off, set REFLOAT_KARMADA_LEASE to none.`;
      const note = { type: "Normal", reason: "LeftToKarmada", message, once: "left" } as const;
      await recordEvent(services.kube, object, note, services.log);
      return { recheckMs: LAPSE_RECHECK_MS, idle: true };
    }
    try {
      return await (object.metadata.deletionTimestamp ? release(run) : reconcile(run, applyKinds));
    } catch (error) {
      if (isConflict(error)) return { recheckMs: 0 };
      throw error;
    }
  };
}

async function reconcile(run: BindingRun, applyKinds: readonly string[]): Promise<RunResult> {
  const { kube } = run.services;
  const { finalizers = [] } = run.object.metadata;
  if (!finalizers.includes(BINDING_FINALIZER))
    await run.patchMetadata({ finalizers: [...finalizers, BINDING_FINALIZER] });
  const works = await Works.read(kube, run.object);
  const template = await readTemplate(kube, run.object, applyKinds).catch((error) => {
    if (error instanceof Refusal) return error;
    throw error;
  });
  const findings: Findings =
    template instanceof Refusal
      ? { ...UNPACED, refusal: template, failed: new Map() }
      : await writeWorks(run, works, template, applyKinds);
  await removeWorks(run, works, orphansOf(run.object, works, findings.template?.object));
  await report(run, works, findings);

  if (findings.recheckMs) return { recheckMs: findings.recheckMs };
  const hasProblem = findings.refusal || findings.failed.size > 0;
  return { recheckMs: hasProblem ? PROBLEM_RECHECK_MS : TEMPLATE_RECHECK_MS, idle: true };
}

async function writeWorks(
  run: BindingRun,
  works: Works,
  template: Template,
  applyKinds: readonly string[],
): Promise<Findings> {
  const targets = targetsOf(run.object);
  const manifest = cleanManifest(template.object);
  const { uid } = template.object.metadata;
  const outdated = earlierRuns(manifest, uid, works.ofTemplate);
  const pacing = await pace({ run, works, manifest, applyKinds }, targets, outdated);
  const failed = new Map(outdated);
  for (const { name } of targets.filter((target) => !pacing.held.has(target.name) && !outdated.has(target.name))) {
    const notes = isOperation(manifest) && !works.inMember(name) ? { [TEMPLATE_UID]: uid } : undefined;
    await works.write(name, withReplicas(manifest, name, targets), notes).catch((error) => {
      if (isConflict(error)) throw error;
      failed.set(name, messageOf(error));
    });
  }
  return { ...pacing, template, failed, outdated };
}

async function pace(
  context: SeedContext,
  targets: readonly Target[],
  outdated: ReadonlyMap<string, string>,
): Promise<Pacing> {
  const { run, manifest, works } = context;
  if (isAmong(manifest, UPGRADE_KINDS)) return orderUpgrade(targets, works.ofTemplate, outdated);
  if (!isDatabase(manifest)) return UNPACED;
  const before = findCondition(run.object.status?.conditions, UPGRADED);
  const { held, conditions } = orderImageChange(manifest, targets, works.ofTemplate, before);
  const seeding = await seedTargets(context, held);
  return { ...seeding, held: new Map([...seeding.held, ...held]), conditions: [...seeding.conditions, ...conditions] };
}

async function release(run: BindingRun): Promise<RunResult> {
  const works = await Works.read(run.services.kube, run.object);
  await removeWorks(run, works, works.live);
  const { finalizers = [] } = run.object.metadata;
  if (finalizers.includes(BINDING_FINALIZER))
    await run.patchMetadata({ finalizers: finalizers.filter((name) => name !== BINDING_FINALIZER) });
  return {};
}

async function removeWorks(run: BindingRun, works: Works, unwanted: readonly Work[]): Promise<void> {
  if (unwanted.length === 0) return;
  // Fences off a worker that read the binding before its targets changed.
  await run.patchMetadata({});
  for (const work of unwanted) {
    await works.remove(work).catch(async (error) => {
      const message = `Cannot delete the Work ${work.metadata.namespace}/${work.metadata.name}: ${messageOf(error)}`;
      const once = `cleanup-${work.metadata.uid}`;
      if (!isConflict(error)) await run.event({ type: "Warning", reason: "CleanupWorkFailed", message, once });
      throw error;
    });
  }
}
