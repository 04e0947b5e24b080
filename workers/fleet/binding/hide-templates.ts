import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { isTemplate } from "../../../shared/resources/fleet/resource-binding.ts";

/** A client to which templates do not exist, so that no workflow runs on the hub what is meant for its members. */
export function hidingTemplates(kube: KubeClient): KubeClient {
  return {
    ...kube,
    async get(kind, id) {
      const object = await kube.get(kind, id);
      return object && isTemplate(object) ? undefined : object;
    },
    list: async (kind, options) => (await kube.list(kind, options)).filter((object) => !isTemplate(object)),
  };
}
