import { z } from "zod";
import type { Kind, KubeObject } from "../../kube/kube-client.ts";
import { conditionSchema, fields, flag, integer, open, type Resource, text, texts } from "../fields.ts";

const targetSchema = z.object({ name: text, replicas: integer.optional() });
const healthSchema = z.enum(["Healthy", "Unhealthy", "Unknown"]);

/** The spec holds the fields of v1alpha1 and of v1alpha2, so that neither version needs converting. */
export const resourceBindingSpec = fields({
  clusters: z.array(targetSchema).describe("The members that get the template."),
  requiredBy: z
    .array(fields({ namespace: text, clusters: z.array(targetSchema) }).extend({ name: text }))
    .describe("Other bindings, whose members get the template too."),
  conflictResolution: text.describe("Overwrite takes over an object that a member already has."),
  preserveResourcesOnDeletion: flag.describe("Leave the objects in the members when their Works go."),
  suspension: fields({ dispatching: flag, dispatchingOnClusters: fields({ clusterNames: texts }) }),
  gracefulEvictionTasks: z.array(fields({ purgeMode: text }).extend({ fromCluster: text })),
  replicas: integer,
  replicaRequirements: open,
  propagateDeps: flag,
}).extend({
  resource: fields({ namespace: text, uid: text, resourceVersion: text, replicas: integer, resourcePerReplicas: open })
    .extend({ apiVersion: text, kind: text, name: text })
    .describe("The template, in the same namespace."),
});

const memberStatusSchema = fields({
  applied: flag,
  appliedMessage: text.describe("Why it is not applied."),
  health: healthSchema,
  status: open.describe("The status of the object in that member."),
}).extend({ clusterName: text });

export const resourceBindingStatus = fields({
  aggregatedStatus: z.array(memberStatusSchema),
  conditions: z.array(conditionSchema),
});

export const workSpec = fields({
  workload: fields({ manifests: z.array(open) }),
  suspendDispatching: flag,
  preserveResourcesOnDeletion: flag,
});

const identifierSchema = fields({ group: text, namespace: text }).extend({
  ordinal: integer,
  version: text,
  kind: text,
  resource: text,
  name: text,
});

export const workStatus = fields({
  conditions: z.array(conditionSchema),
  manifestStatuses: z.array(fields({ health: healthSchema, status: open }).extend({ identifier: identifierSchema })),
});

export type TargetCluster = z.infer<typeof targetSchema>;
export type Health = z.infer<typeof healthSchema>;
export type MemberStatus = z.infer<typeof memberStatusSchema>;
export type ResourceBindingSpec = z.infer<typeof resourceBindingSpec>;
export type ResourceBindingStatus = z.infer<typeof resourceBindingStatus>;
export type ResourceBinding = Resource<ResourceBindingSpec, ResourceBindingStatus>;
export type WorkSpec = z.infer<typeof workSpec>;
export type WorkStatus = z.infer<typeof workStatus>;
export type Work = Resource<WorkSpec, WorkStatus>;

export const resourceBindingKind: Kind<ResourceBinding> = {
  apiVersion: "work.karmada.io/v1alpha2",
  kind: "ResourceBinding",
  plural: "resourcebindings",
};

export const workKind: Kind<Work> = { apiVersion: "work.karmada.io/v1alpha1", kind: "Work", plural: "works" };

/** A binding's condition: exactly its targets have the template. When False, its message names those that lack it. */
export const FULLY_APPLIED = "FullyApplied";
/** The condition of an upgrade's binding. Its reason is `Upgrading`, `UpgradeHalted` or `UpgradeSucceeded`. */
export const UPGRADED = "Upgraded";
/** The condition of a database's binding, once it has gained a target to seed. Unknown while that is under way. */
export const SEEDED = "Seeded";

/** A label on a Work and its manifest: a hash of the binding's namespace and name. */
export const BINDING_KEY = "resourcebinding.karmada.io/key";
export const BINDING_NAMESPACE = "resourcebinding.karmada.io/namespace";
export const BINDING_NAME = "resourcebinding.karmada.io/name";

/** On a new object: "true" makes it only a template for members, which no workflow on the hub runs. */
export const TEMPLATE = "refloat.dev/template";

/** Whether an object is only a template. One with a status has been run on the hub, and must still be served. */
export function isTemplate({ metadata, status }: KubeObject): boolean {
  return metadata.annotations?.[TEMPLATE] === "true" && status === undefined;
}

/** `spec.clusters`, then each further member that `requiredBy` names. */
export function targetsOf({ spec }: ResourceBinding): TargetCluster[] {
  const targets = new Map<string, TargetCluster>();
  for (const { clusters = [] } of [spec ?? {}, ...(spec?.requiredBy ?? [])] as { clusters?: TargetCluster[] }[]) {
    for (const target of clusters) if (!targets.has(target.name)) targets.set(target.name, target);
  }
  return [...targets.values()];
}
