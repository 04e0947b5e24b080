import { Refusal } from "../../shared/errors.ts";
import type { Kind, KubeClient } from "../../shared/kube/kube-client.ts";

/** A client for one operation. Outside its namespace it only lists, to see who else reads a backup. */
export function inOneNamespace(kube: KubeClient, own: string): KubeClient {
  async function inside<T>(kind: Kind, namespace: string | undefined, call: () => Promise<T>): Promise<T> {
    if (namespace === own) return call();
    throw new Refusal("OtherNamespace", `An operation in namespace ${own} cannot use a ${kind.kind} outside it.`);
  }
  return {
    ...kube,
    get: (kind, id) => inside(kind, id.namespace, () => kube.get(kind, id)),
    create: (kind, object) => inside(kind, object.metadata.namespace, () => kube.create(kind, object)),
    apply: (kind, object) => inside(kind, object.metadata.namespace, () => kube.apply(kind, object)),
    patch: (kind, id, patch) => inside(kind, id.namespace, () => kube.patch(kind, id, patch)),
    replaceStatus: (kind, object) => inside(kind, object.metadata.namespace, () => kube.replaceStatus(kind, object)),
    delete: (kind, id, options) => inside(kind, id.namespace, () => kube.delete(kind, id, options)),
  };
}
