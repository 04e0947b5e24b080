import type { Kind, KubeClient } from "./kube-client.ts";

/** A client for one run, which reads each object or list of these kinds once, and again after it has written one. */
export function readingOnce(kube: KubeClient, kinds: readonly Kind[]): KubeClient {
  const answers = new Map<string, Promise<unknown>>();
  const once = <T>(kind: Kind, request: unknown, read: () => Promise<T>): Promise<T> => {
    if (!kinds.includes(kind)) return read();
    const id = JSON.stringify([kind.kind, request]);
    if (!answers.has(id)) answers.set(id, read());
    return answers.get(id) as Promise<T>;
  };
  const reads: Pick<KubeClient, "get" | "list"> = {
    get: (kind, id) => once(kind, [id.namespace, id.name], () => kube.get(kind, id)),
    list: (kind, options) => once(kind, options, () => kube.list(kind, options)),
  };
  const forgetting = <T>(kind: Kind, write: Promise<T>): Promise<T> =>
    kinds.includes(kind) ? write.finally(() => answers.clear()) : write;
  const writes: Pick<KubeClient, "create" | "apply" | "patch" | "delete"> = {
    create: (kind, object) => forgetting(kind, kube.create(kind, object)),
    apply: (kind, object) => forgetting(kind, kube.apply(kind, object)),
    patch: (kind, id, patch) => forgetting(kind, kube.patch(kind, id, patch)),
    delete: (kind, id, options) => forgetting(kind, kube.delete(kind, id, options)),
  };
  return { ...kube, ...reads, ...writes };
}
