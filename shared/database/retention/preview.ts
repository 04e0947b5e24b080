import { LRUCache } from "lru-cache";
import { z } from "zod";
import { Refusal } from "../../errors.ts";
import type { KubeClient } from "../../kube/kube-client.ts";
import { readingOnce } from "../../kube/read-once.ts";
import { verdictsOf } from "../../recovery/retention/decide.ts";
import { describeRules, readRules } from "../../recovery/retention/rules.ts";
import { type Verdict, verdictSchema } from "../../recovery/retention/verdict.ts";
import { secretKind } from "../../resources/core.ts";
import { backupPolicyKind } from "../../resources/policy/backup-policy.ts";
import type { Retention } from "../../resources/policy/retention.ts";
import { mapAll } from "../../storage/map-in-order.ts";
import type { Database } from "../database.ts";
import { readSizes, type Sizes } from "../history/open-backup.ts";
import { type DatabaseRef, getDatabase, isBackedUp, refOf } from "../kinds.ts";
import { listBackups } from "../operations/backups.ts";
import { findPolicy } from "../policy.ts";
import { surveyDatabase } from "./survey-database.ts";

export const retentionPreviewSchema = z.object({
  database: z.object({ kind: z.string(), namespace: z.string(), name: z.string() }),
  at: z.string(),
  /** What is kept, one phrase a rule. Empty if no retention is asked for. */
  rules: z.array(z.string()),
  /** Nothing is deleted yet, not even what the rules do not keep. */
  dryRun: z.boolean(),
  /** What holds pruning back, each with its mend. */
  problems: z.array(z.string()),
  items: z.array(verdictSchema),
});

export type RetentionPreview = z.infer<typeof retentionPreviewSchema>;

/** Backups' stored sizes by uid. A manifest never changes, and may be large. */
const sizes = new LRUCache<string, number>({ max: 10_000 });

/** What retention would keep and drop at `now`, and why. `proposed` stands in for the policy's `spec.retention`. */
export async function previewRetention(
  kube: KubeClient,
  ref: DatabaseRef,
  now: Date = new Date(),
  { proposed, withSizes }: { proposed?: Retention; withSizes?: boolean } = {},
): Promise<RetentionPreview> {
  const { kind, namespace, name } = ref;
  const database = await getDatabase(kube, ref);
  if (!database) {
    throw new Refusal(
      "DatabaseNotFound",
      `${kind} "${name}" was not found in namespace ${namespace}. Nothing of a deleted database is pruned.`,
    );
  }
  const policy = await findPolicy(kube, ref);
  const rules = readRules(database.schedules, proposed ?? policy?.spec?.retention);
  const options = { rules, now: now.getTime(), complete: true };
  const { decision, problems } = await surveyDatabase(kube, database, policy, options);
  return {
    database: { kind, namespace, name },
    at: now.toISOString(),
    rules: describeRules(rules),
    dryRun: rules.dryRun,
    problems: [...rules.problems, ...problems],
    items:
      isBackedUp(database) && withSizes ? await addSizes(kube, database, verdictsOf(decision)) : verdictsOf(decision),
  };
}

/** A decision needs no sizes, so only a preview reads each backup's manifest. */
async function addSizes(client: KubeClient, database: Database, verdicts: Verdict[]): Promise<Verdict[]> {
  const kube = readingOnce(client, [secretKind, backupPolicyKind]);
  const backups = await listBackups(kube, refOf(database));
  return mapAll(verdicts, { limit: 4 }, async (verdict) => {
    const backup = backups.find(({ kind, metadata }) => kind === verdict.kind && metadata.name === verdict.name);
    if (backup?.status?.state !== "Succeeded") return verdict;
    const { uid } = backup.metadata;
    const bytes = sizes.get(uid) ?? (await readSizes(kube, database, backup).catch((): Sizes => ({}))).storedBytes;
    sizes.set(uid, bytes);
    return { ...verdict, bytes };
  });
}
