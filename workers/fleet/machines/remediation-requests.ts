import { messageOf } from "../../../shared/errors.ts";
import { isConflict, type Kind, type KubeClient, type KubeObject } from "../../../shared/kube/kube-client.ts";
import { CLUSTER_API_GROUP, CLUSTER_NAME_LABEL, type Machine } from "../../../shared/resources/fleet/cluster-api.ts";
import { failing, type Wanted } from "./conditions.ts";
import type { TemplateRef } from "./rules.ts";

export const TEMPLATE_AVAILABLE = "ExternalRemediationTemplateAvailable";
export const REQUEST_AVAILABLE = "ExternalRemediationRequestAvailable";

interface Template extends KubeObject {
  spec?: { template?: { metadata?: Pick<KubeObject["metadata"], "labels" | "annotations"> } };
}

/** One check's requests, for one run. A fault is kept for the check's status, and holds up no other Machine. */
export class RemediationRequests {
  readonly #kube: KubeClient;
  readonly #ref: TemplateRef;
  readonly #kind: Kind;
  #template: Template | undefined;
  #existing = new Map<string, KubeObject>();
  readonly faults: Record<string, Wanted> = {};

  private constructor(kube: KubeClient, ref: TemplateRef) {
    this.#kube = kube;
    this.#ref = ref;
    this.#kind = kindOf(ref.apiVersion, ref.kind.replace(/Template$/, ""));
  }

  static async read(kube: KubeClient, namespace: string, ref: TemplateRef): Promise<RemediationRequests> {
    const requests = new RemediationRequests(kube, ref);
    await Promise.all([requests.#readTemplate(namespace), requests.#readExisting(namespace)]);
    return requests;
  }

  /** Only a request that the Machine owns: an object of that kind and name may be anyone's. */
  of({ metadata }: Machine): KubeObject | undefined {
    const request = this.#existing.get(metadata.name);
    return request?.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid) ? request : undefined;
  }

  /** True if it was created now. */
  async create(machine: Machine): Promise<boolean> {
    const template = this.#template?.spec?.template;
    if (!template || this.of(machine)) return false;
    const { apiVersion, kind, metadata } = machine;
    const { namespace, name, uid } = metadata;
    const labels = { ...template.metadata?.labels, [CLUSTER_NAME_LABEL]: metadata.labels?.[CLUSTER_NAME_LABEL] ?? "" };
    const annotations = {
      ...template.metadata?.annotations,
      [`${CLUSTER_API_GROUP}/cloned-from-name`]: this.#ref.name,
      [`${CLUSTER_API_GROUP}/cloned-from-groupkind`]: `${this.#ref.kind}.${this.#ref.apiVersion.split("/")[0]}`,
    };
    const ownerReferences = [{ apiVersion, kind, name, uid }];
    try {
      await this.#kube.create(this.#kind, {
        ...template,
        metadata: { namespace, name, labels, annotations, ownerReferences },
      });
      return true;
    } catch (error) {
      // Another check with the same template has just created it.
      if (isConflict(error) && !this.#existing.has(name)) return false;
      this.#requestFault(`Cannot create ${this.#kind.kind} ${name}`, error);
      return false;
    }
  }

  async remove(machine: Machine): Promise<void> {
    const { metadata } = this.of(machine) ?? {};
    if (!metadata || metadata.deletionTimestamp) return;
    await this.#kube
      .delete(this.#kind, metadata, { preconditions: { uid: metadata.uid } })
      .catch((error) => this.#requestFault(`Cannot delete ${this.#kind.kind} ${metadata.name}`, error));
  }

  async #readTemplate(namespace: string): Promise<void> {
    const { apiVersion, kind, name } = this.#ref;
    let problem: string;
    try {
      this.#template = await this.#kube.get<Template>(kindOf(apiVersion, kind), { namespace, name });
      if (this.#template?.spec?.template) return;
      problem = this.#template
        ? "has no spec.template. Add it."
        : `was not found in namespace ${namespace}. Create it, or correct spec.remediationTemplate.`;
    } catch (error) {
      problem = `cannot be read: ${messageOf(error)}`;
    }
    const message = `${kind} ${name} ${problem}`;
    this.faults[TEMPLATE_AVAILABLE] = failing(
      TEMPLATE_AVAILABLE,
      "ExternalRemediationTemplateNotFound",
      message,
      "Error",
    );
  }

  async #readExisting(namespace: string): Promise<void> {
    try {
      const requests = await this.#kube.list(this.#kind, { namespace });
      this.#existing = new Map(requests.map((request) => [request.metadata.name, request]));
    } catch (error) {
      this.#requestFault(`Cannot list ${this.#kind.plural}`, error);
    }
  }

  #requestFault(what: string, error: unknown): void {
    const message = `${what}: ${messageOf(error)}`;
    // Of several faults the same one is kept each time, so that status does not depend on their order.
    if (message >= (this.faults[REQUEST_AVAILABLE]?.message ?? "\uffff")) return;
    const reason = "ExternalRemediationRequestCreationFailed";
    this.faults[REQUEST_AVAILABLE] = failing(REQUEST_AVAILABLE, reason, message, "Error");
  }
}

/** Cluster API demands that its providers name a CRD by its kind's English plural. */
function kindOf(apiVersion: string, kind: string): Kind {
  const singular = kind.toLowerCase();
  const stem = singular.replace(/(?<=[^aeiou])y$/, "ie").replace(/(s|x|z|ch|sh)$/, "$1e");
  return { apiVersion, kind, plural: `${stem}s` };
}
