import { Refusal } from "../../../../shared/errors.ts";
import type { KubeObject } from "../../../../shared/kube/kube-client.ts";
import { OPERATION, POSTGRES_VERSION } from "../../../../shared/resources/annotations.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { TEMPLATE } from "../../../../shared/resources/fleet/resource-binding.ts";
import { type PxcCluster, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { digestOf } from "../../../platform/kubernetes/write-object.ts";
import { isAmong, isOperation, isServedKind } from "../kinds.ts";
import { CONFLICT_RESOLUTION, WORK_NAME } from "../names.ts";
import { choosesItsImage } from "../order/image-order.ts";
import type { Manifest } from "../works/manifest.ts";
import { bindingOf } from "../works/works.ts";

export const BUSY = "OperationUnderWay";

/** On an object in a member: a digest of the manifest that was last applied to it. */
const APPLIED_DIGEST = "refloat.dev/applied-digest";

/** Whether a Work like this one made the member's object. */
export function isOurs(live: KubeObject, manifest: Manifest): boolean {
  const work = live.metadata.labels?.[WORK_NAME];
  const [theirs, ours] = [bindingOf(live), bindingOf(manifest)];
  if (work && work === manifest.metadata.labels?.[WORK_NAME]) return true;
  return theirs.name !== "" && theirs.name === ours.name && theirs.namespace === ours.namespace;
}

/** What to apply in the member, if anything. */
export function planApply(manifest: Manifest, live: KubeObject | undefined, wasApplied: boolean): Manifest | undefined {
  const digest = digestOf(manifest);
  const annotations = { ...manifest.metadata.annotations, [APPLIED_DIGEST]: digest };
  const wanted = { ...manifest, metadata: { ...manifest.metadata, annotations } };
  // Made again, an operation would run again: a restore would discard all that was written since.
  if (!live) return wasApplied && isOperation(manifest) ? undefined : wanted;

  const what = `${manifest.kind} ${manifest.metadata.name}`;
  const marks = live.metadata.annotations ?? {};
  if (marks[TEMPLATE] === "true")
    throw new Refusal("Conflict", `The member's ${what} is a template. Point the member's kubeconfig at the member.`);
  if (!isOurs(live, manifest) && manifest.metadata.annotations?.[CONFLICT_RESOLUTION] !== "overwrite") {
    const mend = `Delete it there, or annotate the template with ${CONFLICT_RESOLUTION}: overwrite.`;
    throw new Refusal("Conflict", `The member has its own ${what}, which is left alone. ${mend}`);
  }
  if (live.metadata.deletionTimestamp) {
    if (isOperation(manifest)) return undefined;
    throw new Refusal("BeingDeleted", `${what} is being deleted in the member. It is made again once it has gone.`);
  }
  // The member's own restores and upgrades edit such objects. Undoing that would start a database on the wrong data.
  const isSteered = isServedKind(manifest) || marks[OPERATION] || marks[POSTGRES_VERSION];
  if (marks[APPLIED_DIGEST] === digest && (isSteered || contains(live, manifest))) return undefined;
  refuseWhileBusy(live);
  if (isAmong(manifest, [postgresClusterKind])) return keepingVersion(wanted, live as PostgresCluster);
  return isAmong(manifest, [pxcClusterKind]) ? keepingChosenImage(wanted, live as PxcCluster) : wanted;
}

/** Seeding restores over the member's database, so that must be one which this very Work has made. */
export function refuseOlder({ kind, metadata }: KubeObject, workCreatedAt: string): void {
  if (Date.parse(metadata.creationTimestamp) >= Date.parse(workCreatedAt)) return;
  const why = `The member already runs ${kind} ${metadata.name}, whose data seeding would replace.`;
  throw new Refusal(
    "DatabaseExists",
    `${why} Back it up and delete it there, or take the member out of spec.clusters.`,
  );
}

export function refuseWhileBusy({ kind, metadata }: KubeObject): void {
  const operation = metadata.annotations?.[OPERATION];
  if (operation) throw new Refusal(BUSY, `The change to ${kind} ${metadata.name} waits for ${operation} to end.`);
}

/** Members are upgraded one by one, so the template's version holds only where the data has reached it. */
function keepingVersion(wanted: Manifest, { spec, status }: PostgresCluster): Manifest {
  if ([spec?.postgresVersion, status?.postgresVersion].includes(wanted.spec?.postgresVersion as number)) return wanted;
  return { ...wanted, spec: { ...wanted.spec, postgresVersion: spec?.postgresVersion, image: spec?.image } };
}

function keepingChosenImage(wanted: Manifest, live: PxcCluster): Manifest {
  const { spec } = wanted as Pick<PxcCluster, "spec">;
  if (!choosesItsImage({ spec })) return wanted;
  return { ...wanted, spec: { ...spec, pxc: { ...spec?.pxc, image: live.spec?.pxc?.image } } };
}

/** What the member has added, such as defaults and sidecars, is no difference. */
function contains(live: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted))
    return wanted.every((item) => Array.isArray(live) && live.some((other) => contains(other, item)));
  if (typeof wanted !== "object" || wanted === null) return live === wanted;
  return Object.entries(wanted).every(([key, value]) => contains((live as Record<string, unknown>)?.[key], value));
}
