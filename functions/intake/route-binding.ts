import type { KubeObject } from "../../shared/kube/kube-client.ts";
import type { Wake } from "../../shared/queue/work-key.ts";
import {
  BINDING_NAME,
  BINDING_NAMESPACE,
  isTemplate,
  resourceBindingKind,
  workKind,
} from "../../shared/resources/fleet/resource-binding.ts";

/** The keys that a binding, a Work or a template wakes. Undefined for any other object. */
export function routeBinding(object: KubeObject): Wake[] | undefined {
  const { kind, metadata } = object;
  const { namespace, name, annotations = {} } = metadata;
  const binding = (namespace = "", name = ""): Wake[] =>
    namespace && name ? [{ queue: "binding", key: { kind: resourceBindingKind.kind, namespace, name } }] : [];
  if (kind === resourceBindingKind.kind) return binding(namespace, name);
  if (kind === workKind.kind) {
    const own: Wake = { queue: "work", key: { kind, namespace, name } };
    return [own, ...binding(annotations[BINDING_NAMESPACE], annotations[BINDING_NAME])];
  }
  if (!isTemplate(object)) return undefined;
  // NAME-KIND is Karmada's name for a template's binding. One of another name notices a change at its next recheck.
  return [name, `${name}-${kind.toLowerCase()}`].flatMap((guess) => binding(namespace, guess));
}
