import { createHash } from "node:crypto";
import type { KubeClient, KubeObject, ObjectName } from "../../shared/kube/kube-client.ts";
import { isNamespaceTerminating } from "../../shared/kube/kube-client.ts";
import { PROGRESS } from "../../shared/resources/annotations.ts";
import { type OperationProgress, parseProgress, readProgress } from "../../shared/resources/operations/progress.ts";
import { type ConfigMap, configMapKind } from "../../shared/resources/workloads.ts";

const PROGRESS_LABEL = "refloat.dev/progress-of";

/**
 * An operation's progress, in a ConfigMap. Whoever may edit the operation can write its annotation, so that is only a
 * copy for readers. The ConfigMap has no owner, since a deletion in the foreground would take it while steps still run.
 */
export class ProgressRecord {
  readonly #kube: KubeClient;
  #stored: Partial<ConfigMap> | undefined;

  private constructor(kube: KubeClient, stored: ConfigMap | undefined) {
    this.#kube = kube;
    this.#stored = stored;
  }

  static async read(kube: KubeClient, kind: string, id: ObjectName): Promise<ProgressRecord> {
    return new ProgressRecord(kube, await kube.get(configMapKind, recordName(kind, id)));
  }

  /**
   * A record is written before any status, which an operation's author cannot write. So an object with a status and no
   * record was begun by an earlier release, or has had its record deleted, and its annotation is taken over once.
   */
  static async open(kube: KubeClient, object: KubeObject): Promise<ProgressRecord> {
    const record = await ProgressRecord.read(kube, object.kind, object.metadata);
    if (object.status && !record.isOf(object))
      await record.write(object, readProgress(object) && object.metadata.annotations?.[PROGRESS]);
    return record;
  }

  /** Whether the record is this object's, and not that of an earlier object of the same name. */
  isOf({ metadata }: KubeObject): boolean {
    return this.#stored?.data?.uid === metadata.uid;
  }

  progressOf(object: KubeObject): OperationProgress | undefined {
    return this.isOf(object) ? parseProgress(this.#stored?.data?.progress) : undefined;
  }

  /** Whether the object's annotation is a true copy. */
  matches({ metadata }: KubeObject): boolean {
    return this.#stored?.data?.progress === metadata.annotations?.[PROGRESS];
  }

  /** Without `progress`, records that the operation has not begun. Throws a conflict if another worker wrote since. */
  async write({ kind, metadata }: KubeObject, progress = ""): Promise<void> {
    // `version` makes every write change the ConfigMap, so a frozen worker's late write gets a conflict.
    const data = {
      operation: `${kind}/${metadata.name}`,
      uid: metadata.uid,
      version: metadata.resourceVersion,
      progress,
    };
    const id = recordName(kind, metadata);
    const resourceVersion = this.#stored?.metadata?.resourceVersion;
    if (resourceVersion) {
      this.#stored = await this.#kube.patch(configMapKind, id, { metadata: { resourceVersion }, data });
      return;
    }
    const object = { metadata: { ...id, labels: { [PROGRESS_LABEL]: kind } }, data };
    this.#stored = await this.#kube.create(configMapKind, object).catch((error) => {
      // A terminating namespace takes no new ConfigMap, yet waits for this operation to end, so go on without one.
      if (isNamespaceTerminating(error)) return { data };
      throw error;
    });
  }

  async remove(): Promise<void> {
    const metadata = this.#stored?.metadata;
    if (!metadata) return;
    const preconditions = { uid: metadata.uid, resourceVersion: metadata.resourceVersion };
    await this.#kube.delete(configMapKind, metadata, { preconditions });
    this.#stored = undefined;
  }
}

/** For a workflow that acts on what another operation has noted. */
export async function recordedProgress(kube: KubeClient, object: KubeObject): Promise<OperationProgress | undefined> {
  return (await ProgressRecord.open(kube, object)).progressOf(object);
}

function recordName(kind: string, { namespace, name }: ObjectName): ObjectName {
  const hash = createHash("sha256").update(`${kind}/${name}`).digest("hex").slice(0, 24);
  return { namespace, name: `refloat-progress-${hash}` };
}
