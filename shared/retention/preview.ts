import { z } from "zod";
import { type DatabaseRef, findPolicy, PROTECTABLE_KINDS } from "../database/policy.ts";
import { Refusal } from "../errors.ts";
import type { KubeClient, KubeObject } from "../kube/kube-client.ts";
import { verdictsOf } from "../recovery/retention/decide.ts";
import { describeRules, readRules } from "../recovery/retention/rules.ts";
import { verdictSchema } from "../recovery/retention/verdict.ts";
import type { Retention } from "../resources/policy/retention.ts";
import { type PxcCluster, pxcClusterKind } from "../resources/pxc-cluster.ts";
import { surveyCluster } from "./survey-cluster.ts";
import { surveySnapshots } from "./survey-snapshots.ts";

export const retentionPreviewSchema = z.object({
  database: z.object({ kind: z.string(), namespace: z.string(), name: z.string() }),
  at: z.string(),
  /** What is kept, one phrase a rule. Empty if no retention is asked for. */
  rules: z.array(z.string()),
  /** What is not kept stays all the same, for now. */
  dryRun: z.boolean(),
  /** What holds pruning back, each with its mend. */
  problems: z.array(z.string()),
  items: z.array(verdictSchema),
});

export type RetentionPreview = z.infer<typeof retentionPreviewSchema>;

/** What retention would keep and drop at `now`, and why. `proposed` stands in for the policy's `spec.retention`. */
export async function previewRetention(
  kube: KubeClient,
  database: DatabaseRef,
  now: Date = new Date(),
  proposed?: Retention,
): Promise<RetentionPreview> {
  const { kind, namespace, name } = database;
  const object = await findRetained(kube, database);
  if (!object) {
    throw new Refusal(
      "DatabaseNotFound",
      `${kind} "${name}" was not found in namespace ${namespace}. Nothing of a deleted database is pruned.`,
    );
  }
  const policy = await findPolicy(kube, database);
  const cluster = asCluster(object);
  const rules = readRules(cluster?.spec?.backup?.schedule, proposed ?? policy?.spec?.retention);
  const options = { rules, now: now.getTime(), complete: true };
  const { decision, problems } = cluster
    ? await surveyCluster(kube, cluster, options)
    : await surveySnapshots(kube, object, policy, options);
  return {
    database: { kind, namespace, name },
    at: now.toISOString(),
    rules: describeRules(rules),
    dryRun: rules.dryRun,
    problems: [...rules.problems, ...problems],
    items: verdictsOf(decision),
  };
}

export async function findRetained(kube: KubeClient, database: DatabaseRef): Promise<KubeObject | undefined> {
  const kind = PROTECTABLE_KINDS.find((candidate) => candidate.kind === database.kind);
  return kind && kube.get(kind, database);
}

export function asCluster(database: KubeObject): PxcCluster | undefined {
  return database.kind === pxcClusterKind.kind ? (database as PxcCluster) : undefined;
}
