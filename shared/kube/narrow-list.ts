import { type Kind, type KubeClient, KubeError, type KubeObject, type ListOptions } from "./kube-client.ts";
import { sharing } from "./shared-reads.ts";

/** How long to remember that a CRD cannot select by a field. It may be replaced by one that can. */
const ASK_AGAIN_MS = 300_000;

/**
 * Serves `narrowTo`. Upstream's CRDs cannot select by a field of the spec, so there every database's run would list the
 * whole namespace for itself. Such runs share their lists instead.
 */
export function narrowing(list: KubeClient["list"]): KubeClient["list"] {
  const refusedAt = new Map<string, number>();
  const shared = sharing<KubeObject[]>();
  return async <T extends KubeObject>(kind: Kind<T>, { narrowTo, ...options }: ListOptions = {}) => {
    if (!narrowTo) return list(kind, options);
    const field = `${kind.apiVersion}/${kind.plural}/${narrowTo.field}`;
    if (performance.now() - (refusedAt.get(field) ?? Number.NEGATIVE_INFINITY) > ASK_AGAIN_MS) {
      const term = `${narrowTo.field}=${narrowTo.value.replace(/[\\,=]/g, "\\$&")}`;
      try {
        return await list(kind, { ...options, fieldSelector: [options.fieldSelector, term].filter(Boolean).join(",") });
      } catch (error) {
        if (!(error instanceof KubeError && error.status === 400)) throw error;
        refusedAt.set(field, performance.now());
      }
    }
    return [...(await shared(JSON.stringify([field, options]), () => list(kind, options)))] as T[];
  };
}
