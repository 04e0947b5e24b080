import { z } from "zod";
import { formatGtid } from "../archive/gtid-set.ts";
import { findManifest, manifestMissing } from "../archive/manifest.ts";
import { sizesOfParts } from "../archive/manifest-schema.ts";
import { describeTarget, type Target } from "../archive/target.ts";
import { isGood, listBackups, pointOf, proofsOf } from "../database/backups.ts";
import { locateBackup } from "../database/locate.ts";
import { identityOf } from "../database/lookup.ts";
import { Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { secretReader } from "../kube/secrets.ts";
import { findPerconaBackup } from "../percona/percona-backup.ts";
import { backupKind, type PxcBackup } from "../resources/pxc-backup.ts";
import type { PxcCluster } from "../resources/pxc-cluster.ts";
import { withStore } from "../storage/open-store.ts";
import { chooseWay, type Way } from "./choose-way.ts";
import { estimateRestore } from "./estimate.ts";
import { usableBackups, withArchive } from "./records.ts";

/** A point in the archive, or a backup as it is, with no replay. */
export type RestoreTarget = Target | { type: "backup" };

export interface PlanOptions {
  /** Start from this backup, even one that failed a drill. The newest good one that leads to the target otherwise. */
  backupName?: string;
  /** The timeline to follow, where the target lies on several. The newest otherwise. */
  timeline?: string;
}

const count = z.number().int().nonnegative();

export const pointPlanSchema = z.object({
  target: z.string().describe('Reads as the end of "Restore to …".'),
  backup: z.object({
    kind: z.string(),
    name: z.string(),
    at: z.iso.datetime(),
    storageName: z.string().optional(),
    storedBytes: count.optional().describe("Unknown for a backup on a claim."),
    rawBytes: count.optional(),
  }),
  pitr: z
    .object({ type: z.string(), date: z.string().optional(), gtid: z.string().optional() })
    .optional()
    .describe("The restore's spec.pitr. Missing for a backup as it is."),
  timeline: z.string().optional().describe("The value for the restore's annotation refloat.dev/timeline."),
  otherTimelines: z.array(z.string()).describe("Timelines on which the target means another transaction."),
  replay: z
    .object({
      segments: count,
      bytes: count,
      transactions: count.describe("At most this many."),
      archivedUntil: z.iso.datetime().optional(),
    })
    .optional(),
  estimate: z
    .object({ seconds: count, basis: z.enum(["drill", "sizes"]) })
    .optional()
    .describe("For the whole restore. The database serves until its last step."),
  warnings: z.array(z.string()),
});

export type PointPlan = z.infer<typeof pointPlanSchema>;

const UNUSABLE = ["ManifestMissing", "ManifestDamaged", "BackupNameShared"];

/** Which backup a restore to `target` starts from, what it replays and how long it takes. A Refusal if there is no way. */
export async function planPoint(
  kube: KubeClient,
  cluster: PxcCluster,
  target: RestoreTarget,
  options: PlanOptions = {},
): Promise<PointPlan> {
  const backups = await listBackups(kube, cluster.metadata);
  const sizesOf = (backup: PxcBackup): ReturnType<typeof readSizes> => readSizes(kube, cluster, backup);

  /** A backup that turns out to be unusable gives way to the next. */
  async function planWith(choose: (candidates: Way[]) => Promise<Way>): Promise<PointPlan> {
    let candidates = candidatesAmong(backups, cluster, options.backupName);
    const warnings: string[] = [];
    for (;;) {
      const way = await choose(candidates);
      try {
        await refuseSharedName(kube, way.backup);
        const sizes = await sizesOf(way.backup);
        const drill = await lastDrill(backups, sizesOf);
        const estimate = estimateRestore({ rawBytes: sizes.rawBytes, replay: way.replay, drill });
        return describeWay(way, target, { sizes, estimate, warnings });
      } catch (error) {
        candidates = candidates.filter(({ backup }) => backup !== way.backup);
        if (!(error instanceof Refusal && UNUSABLE.includes(error.reason)) || candidates.length === 0) throw error;
        warnings.push(`Backup ${way.backup.metadata.name} was passed over: ${error.message}`);
      }
    }
  }

  if (target.type === "backup") return planWith(async ([newest]) => newest as Way);
  const database = identityOf(cluster);
  return withArchive(kube, cluster, backups, (archive) =>
    planWith((candidates) => chooseWay({ database, backups, archive }, candidates, target, options.timeline)),
  );
}

/** Never empty. Good backups come before those that failed a check but still restore. */
function candidatesAmong(backups: PxcBackup[], { metadata }: PxcCluster, backupName?: string): Way[] {
  if (!backupName) {
    const goodFirst = usableBackups(backups).sort((a, b) => Number(isGood(b.backup)) - Number(isGood(a.backup)));
    if (goodFirst.length > 0) return goodFirst;
    const found = backups.length > 0 ? `none of its ${backups.length} has succeeded and is undamaged` : "it has none";
    throw new Refusal("NoGoodBackup", `Cluster ${metadata.name} has no backup to restore from: ${found}. Take one.`);
  }
  // As for a Restore of our own kind, ours wins where both kinds have the name.
  const backup = backups.findLast((one) => one.metadata.name === backupName);
  if (!backup) {
    const mend = "Name one of its own, or leave the choice to Refloat.";
    throw new Refusal("BackupNotFound", `Cluster ${metadata.name} has no backup "${backupName}". ${mend}`);
  }
  const point = pointOf(backup);
  if (point) return [{ backup, point }];
  const state = backup.status?.state ?? "not started";
  const problem =
    state === "Succeeded"
      ? "was not made by Refloat, and `refloat import` has not placed it in history"
      : `is ${state}, not Succeeded`;
  throw new Refusal("BackupNotSucceeded", `Backup "${backupName}" ${problem}. Use another backup.`);
}

/** A Restore names its backup by name alone and prefers our kind, so it would take the other, even another cluster's. */
async function refuseSharedName(kube: KubeClient, { kind, metadata }: PxcBackup): Promise<void> {
  if (kind === backupKind.kind || !(await kube.get(backupKind, metadata))) return;
  throw new Refusal(
    "BackupNameShared",
    `${kind} "${metadata.name}" has the name of a ${backupKind.kind}, which a Restore would take instead. Restore it with a PerconaXtraDBClusterRestore.`,
  );
}

type Sizes = Pick<PointPlan["backup"], "storedBytes" | "rawBytes">;

async function readSizes(kube: KubeClient, cluster: PxcCluster, backup: PxcBackup): Promise<Sizes> {
  const { storage, folder } = locateBackup(backup.status ?? {}, cluster, `${backup.metadata.name}'s status`);
  if (storage.type === "filesystem") return {};
  const readSecret = secretReader(kube, cluster.metadata.namespace);
  return withStore(storage, readSecret, { impatient: true }, async (store) => {
    const manifest = await findManifest(store, folder);
    if (manifest) return sizesOfParts(manifest);
    const theirs = await findPerconaBackup(store, folder);
    if (!theirs) throw manifestMissing(store, folder);
    return { storedBytes: theirs.storedBytes, rawBytes: theirs.rawBytes };
  });
}

async function lastDrill(
  backups: PxcBackup[],
  sizesOf: (backup: PxcBackup) => Promise<Sizes>,
): Promise<{ seconds: number; rawBytes?: number } | undefined> {
  const drills = backups.flatMap((backup) => {
    const { passed, at, recoverySeconds } = proofsOf(backup).drill ?? {};
    return passed && recoverySeconds ? [{ backup, at: Date.parse(at ?? ""), seconds: recoverySeconds }] : [];
  });
  const newest = drills.sort((a, b) => b.at - a.at)[0];
  if (!newest) return undefined;
  // The drill's time still counts when its backup can no longer be read.
  const { rawBytes } = await sizesOf(newest.backup).catch((): Sizes => ({}));
  return { seconds: newest.seconds, rawBytes };
}

export function describeWay(
  { backup, point, replay }: Way,
  target: RestoreTarget,
  { sizes, estimate, warnings }: { sizes: Sizes } & Pick<PointPlan, "estimate" | "warnings">,
): PointPlan {
  const { name } = backup.metadata;
  const failed = Object.entries(proofsOf(backup)).filter(([, proof]) => proof?.passed === false);
  const others = replay?.otherTimelines ?? [];
  return {
    target: target.type === "backup" ? `backup ${name}` : describeTarget(target),
    backup: { kind: backup.kind, name, at: point.consistentAt, storageName: backup.status?.storageName, ...sizes },
    pitr: target.type === "backup" ? undefined : pitrOf(target),
    timeline: replay?.timeline,
    otherTimelines: others,
    replay: replay && {
      segments: replay.segments,
      bytes: replay.bytes,
      transactions: replay.transactions,
      archivedUntil: replay.until === undefined ? undefined : new Date(replay.until).toISOString(),
    },
    estimate,
    warnings: [
      ...warnings,
      ...failed.map(([check, proof]) => `Backup ${name} failed its last ${check}: ${proof?.message}`),
      ...(replay?.abandoned ? [`This point is on timeline ${replay.timeline}, which an earlier restore left.`] : []),
      ...(others.length > 0
        ? [`The plan follows timeline ${replay?.timeline}. This GTID is another transaction on ${others.join(", ")}.`]
        : []),
    ],
  };
}

export function pitrOf(target: Target): NonNullable<PointPlan["pitr"]> {
  const { type } = target;
  if (type === "transaction") return { type, gtid: formatGtid(target.gtid) };
  if (type === "skip") return { type, gtid: target.gtids };
  if (type === "latest") return { type };
  const date = new Date(target.at).toISOString().replace("T", " ");
  return { type, date: date.replace(/(\.000)?Z$/, "") };
}
