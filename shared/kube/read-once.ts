import type { Kind, KubeClient } from "./kube-client.ts";

/** A client for one run, which reads each object or list of these kinds once. The run must not write them. */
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
  return { ...kube, ...reads };
}
