import { Refusal } from "../../../shared/errors.ts";
import { isForbidden, type Kind, type KubeClient, type KubeObject } from "../../../shared/kube/kube-client.ts";
import type { ResourceBinding } from "../../../shared/resources/fleet/resource-binding.ts";
import { fullName, isAllowed, type Typed } from "./kinds.ts";

export interface Template {
  kind: Kind;
  object: KubeObject;
}

/** Reads only from the binding's own namespace, since Refloat's rights are wider than the binding's author's. */
export async function readTemplate(
  kube: KubeClient,
  { metadata: { namespace }, spec }: ResourceBinding,
  applyKinds: readonly string[],
): Promise<Template> {
  const { resource } = spec ?? {};
  if (!resource) throw new Refusal("InvalidResource", "spec.resource is missing. Name the template there.");
  if (resource.namespace && resource.namespace !== namespace) {
    const why = `spec.resource.namespace is ${resource.namespace}, but a binding reaches only its own namespace, ${namespace}.`;
    throw new Refusal("InvalidResource", `${why} Create the binding beside its template.`);
  }
  if (applyKinds.length > 0) refuseUnlessAllowed(resource, applyKinds);
  const kind = await namespacedKind(kube, resource, "The hub");
  const object = await kube.get(kind, { namespace, name: resource.name }).catch((error) => {
    if (!isForbidden(error)) throw error;
    const mend = "Allow that in the chart's bindings.templateRules.";
    throw new Refusal("TemplateForbidden", `Refloat's worker may not read ${kind.plural} in ${namespace}. ${mend}`);
  });
  if (object) return { kind, object };
  const why = `The template, ${resource.kind} "${resource.name}", does not exist in namespace ${namespace}.`;
  throw new Refusal("TemplateMissing", `${why} Create it, or correct spec.resource.`);
}

export function refuseUnlessAllowed(object: Typed, applyKinds: readonly string[]): void {
  if (isAllowed(object, applyKinds)) return;
  const name = fullName(object);
  throw new Refusal("KindNotAllowed", `Refloat may not apply a ${name} to members. Add it to REFLOAT_APPLY_KINDS.`);
}

/** `where` begins a sentence about that API server. */
export async function namespacedKind(kube: KubeClient, type: Typed, where: string): Promise<Kind> {
  const found = await kube.findKind(type.apiVersion, type.kind);
  if (!found) {
    const mend = "Install its CRD there, or correct spec.resource.";
    throw new Refusal("UnknownKind", `${where} serves no ${type.kind} in ${type.apiVersion}. ${mend}`);
  }
  if (found.namespaced) return found;
  throw new Refusal("InvalidResource", `A ${type.kind} belongs to no namespace, so a ResourceBinding cannot send it.`);
}
