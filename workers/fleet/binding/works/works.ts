import { isDeepStrictEqual } from "node:util";
import { Refusal } from "../../../../shared/errors.ts";
import { isConflict, isNotFound, type KubeClient, type ObjectName } from "../../../../shared/kube/kube-client.ts";
import {
  BINDING_KEY,
  BINDING_NAME,
  BINDING_NAMESPACE,
  type ResourceBinding,
  targetsOf,
  type Work,
  workKind,
} from "../../../../shared/resources/fleet/resource-binding.ts";
import { mapAll } from "../../../../shared/storage/map-in-order.ts";
import {
  bindingKey,
  CONFLICT_RESOLUTION,
  memberOf,
  WORK_FINALIZER,
  WORK_NAME,
  WORK_NAMESPACE,
  workName,
  worksNamespace,
} from "../names.ts";
import { isUnseeded } from "../seed/seeding.ts";
import type { Manifest } from "./manifest.ts";

const LONGEST_LABEL = 63;
const READS_AT_ONCE = 8;

/** Null removes an annotation. */
type Notes = Record<string, string | null>;

/** The binding that a Work, or its object in a member, was made for. */
export function bindingOf({ metadata }: { metadata: { annotations?: Record<string, string> } }): ObjectName {
  const { annotations } = metadata;
  return { namespace: annotations?.[BINDING_NAMESPACE] ?? "", name: annotations?.[BINDING_NAME] ?? "" };
}

/** One binding's Works during one run. What it writes shows in what it answers. */
export class Works {
  readonly #kube: KubeClient;
  readonly #binding: ResourceBinding;
  #all: Work[];
  /** The members whose Work this run has created or changed. */
  readonly written = new Set<string>();

  private constructor(kube: KubeClient, binding: ResourceBinding, all: Work[]) {
    this.#kube = kube;
    this.#binding = binding;
    this.#all = all;
  }

  /**
   * An exact list makes the API server read every binding's Works, so a run's cost would grow with the fleet. Its cache
   * only names them, and each is then read. One that the cache lacks is a target's, or its event is still to come.
   */
  static async read(kube: KubeClient, binding: ResourceBinding): Promise<Works> {
    const key = bindingKey(binding.metadata);
    const labelSelector = `${BINDING_KEY}=${key}`;
    const members = [
      ...targetsOf(binding).map(({ name }) => name),
      ...(binding.status?.aggregatedStatus ?? []).map(({ clusterName }) => clusterName),
    ];
    const name = templateWorkName(binding);
    const expected = members.filter(isMemberName).map((member) => ({ namespace: worksNamespace(member), name }));
    const named = (await kube.list(workKind, { labelSelector, cached: true })).map(({ metadata }) => metadata);
    const ids = new Map([...named, ...expected].map((id) => [`${id.namespace}/${id.name}`, id]));
    const found = await mapAll(ids.values(), { limit: READS_AT_ONCE }, (id) => kube.get(workKind, id));
    const isOwn = (work: Work | undefined): work is Work =>
      work?.metadata.labels?.[BINDING_KEY] === key && memberOf(work) !== "" && belongsTo(work, binding);
    const own = found.filter(isOwn);
    // A seeding that missed its restore's Work would start another.
    const all = own.some(isUnseeded) ? (await kube.list(workKind, { labelSelector })).filter(isOwn) : own;
    return new Works(kube, binding, all);
  }

  /** The Works that are not being deleted. */
  get live(): Work[] {
    return this.#all.filter(({ metadata }) => !metadata.deletionTimestamp);
  }

  /** The live Works that hold the template, as opposed to an earlier template or a seeding restore. */
  get ofTemplate(): Work[] {
    const wanted = templateWorkName(this.#binding);
    return this.live.filter(({ metadata }) => metadata.name === wanted);
  }

  inMember(member: string): Work | undefined {
    return this.ofTemplate.find((work) => memberOf(work) === member);
  }

  /** Creates or updates the Work of this object. A Refusal concerns this member alone. */
  async write(member: string, object: Manifest, notes: Notes = {}): Promise<void> {
    const id = { namespace: worksNamespace(member), name: workName({ kind: object.kind, ...object.metadata }) };
    if (!isMemberName(member))
      throw new Refusal("InvalidMember", `No member can be named "${member}". Correct spec.clusters.`);
    const work = this.#all.find(({ metadata }) => metadata.namespace === id.namespace && metadata.name === id.name);
    const spec = this.#specOf(member, id, object);
    if (work?.metadata.deletionTimestamp)
      throw new Refusal("WorkBeingDeleted", `Its earlier Work, ${id.namespace}/${id.name}, is still being deleted.`);
    if (work && isDeepStrictEqual(work.spec, spec) && Object.keys(notes).length === 0) return;
    if (work) await this.patch(work, notes, { suspendDispatching: null, preserveResourcesOnDeletion: null, ...spec });
    else this.#all.push(await this.#create(id, spec, notes));
    this.written.add(member);
  }

  /** A conflict if the Work has changed since it was read, which fences off a worker that was replaced. */
  async patch(work: Work, annotations: Notes, spec?: object): Promise<void> {
    const metadata = { resourceVersion: work.metadata.resourceVersion, annotations };
    this.#replace(await this.#kube.patch(workKind, work.metadata, { metadata, spec }));
  }

  async remove(work: Work): Promise<void> {
    // `preserveResourcesOnDeletion` may have been set in the very edit that made this Work an orphan.
    const preserveResourcesOnDeletion = this.#binding.spec?.preserveResourcesOnDeletion;
    if (preserveResourcesOnDeletion && !work.spec?.preserveResourcesOnDeletion)
      await this.patch(work, {}, { preserveResourcesOnDeletion });
    await this.#kube.delete(workKind, work.metadata, { preconditions: { uid: work.metadata.uid } });
    this.#replace({ ...work, metadata: { ...work.metadata, deletionTimestamp: new Date().toISOString() } });
  }

  #marks(): { labels: Record<string, string>; annotations: Record<string, string> } {
    const { namespace, name } = this.#binding.metadata;
    return {
      labels: { [BINDING_KEY]: bindingKey({ namespace, name }) },
      annotations: { [BINDING_NAMESPACE]: namespace, [BINDING_NAME]: name },
    };
  }

  #specOf(member: string, work: ObjectName, object: Manifest): object {
    const { conflictResolution, suspension, preserveResourcesOnDeletion } = this.#binding.spec ?? {};
    const marks = this.#marks();
    const labels = {
      ...object.metadata.labels,
      ...marks.labels,
      [WORK_NAMESPACE]: work.namespace,
      ...(work.name.length <= LONGEST_LABEL && { [WORK_NAME]: work.name }),
    };
    const annotations = {
      ...(conflictResolution === "Overwrite" && { [CONFLICT_RESOLUTION]: "overwrite" }),
      ...object.metadata.annotations,
      ...marks.annotations,
    };
    const suspended = suspension?.dispatching || suspension?.dispatchingOnClusters?.clusterNames?.includes(member);
    return {
      workload: { manifests: [{ ...object, metadata: { ...object.metadata, labels, annotations } }] },
      ...(suspended && { suspendDispatching: true }),
      ...(preserveResourcesOnDeletion && { preserveResourcesOnDeletion }),
    };
  }

  async #create(id: ObjectName, spec: object, notes: Notes): Promise<Work> {
    const { labels, annotations } = this.#marks();
    const metadata = { ...id, labels, annotations: { ...annotations, ...(notes as object) } };
    try {
      return await this.#kube.create(workKind, { metadata: { ...metadata, finalizers: [WORK_FINALIZER] }, spec });
    } catch (error) {
      if (isNotFound(error) && error.message.includes(id.namespace))
        throw new Refusal("UnknownMember", `The hub has no namespace ${id.namespace}. Register that member first.`);
      const other = isConflict(error) ? await this.#kube.get(workKind, id) : undefined;
      if (!other) throw error;
      // The Work may be this binding's, and only have lost its label.
      if (belongsTo(other, this.#binding)) return this.#kube.patch(workKind, id, { metadata: { labels } });
      const mend = "One template can have one binding: delete either.";
      throw new Refusal("WorkTaken", `The Work ${id.namespace}/${id.name} is not this binding's. ${mend}`);
    }
  }

  #replace(work: Work): void {
    this.#all = this.#all.map((other) => (other.metadata.uid === work.metadata.uid ? work : other));
  }
}

function templateWorkName({ metadata, spec }: ResourceBinding): string {
  const { kind = "", name = "" } = spec?.resource ?? {};
  return workName({ kind, name, namespace: metadata.namespace });
}

function isMemberName(member: string): boolean {
  return /^[a-z0-9-]{1,62}[a-z0-9]$/.test(worksNamespace(member));
}

function belongsTo(work: Work, { metadata }: ResourceBinding): boolean {
  const { namespace, name } = bindingOf(work);
  return namespace === metadata.namespace && name === metadata.name;
}
