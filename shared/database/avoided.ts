import { z } from "zod";
import type { KubeObject } from "../kube/kube-client.ts";
import { readAnnotation } from "../kube/read-annotation.ts";

/** On a database: the members and Nodes whose machines are turning unhealthy, as JSON. A health check writes it. */
export const AVOID = "refloat.dev/avoid";

const avoidedSchema = z.object({
  members: z.array(z.string()),
  nodes: z.array(z.string()),
  /** When the annotation expires. Its writer may be in another Kubernetes cluster, and may never remove it. */
  until: z.iso.datetime(),
});

export type Avoided = z.infer<typeof avoidedSchema>;

export function readAvoided(database: KubeObject, now = Date.now()): Avoided | undefined {
  const avoided = readAnnotation(database, AVOID, avoidedSchema);
  return avoided && Date.parse(avoided.until) > now ? avoided : undefined;
}

/** Both lists keep their order. An avoided member is still better than none. */
export function splitAvoided<M extends { name: string }>(
  database: KubeObject,
  members: readonly M[],
): { preferred: M[]; avoided: M[] } {
  const names = readAvoided(database)?.members ?? [];
  return {
    preferred: members.filter(({ name }) => !names.includes(name)),
    avoided: members.filter(({ name }) => names.includes(name)),
  };
}
