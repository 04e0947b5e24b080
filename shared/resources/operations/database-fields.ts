import type { ListOptions, ObjectName } from "../../kube/kube-client.ts";

/** The field by which an object names its database. Our CRDs make each selectable. */
export const DATABASE_FIELDS = {
  pxc: "spec.pxcCluster",
  postgres: "spec.postgresClusterName",
  target: "spec.targetRef.name",
} as const;

/** Lists the objects that name this database, and perhaps others of its namespace. */
export function naming({ namespace, name }: ObjectName, by: keyof typeof DATABASE_FIELDS): ListOptions {
  return { namespace, narrowTo: { field: DATABASE_FIELDS[by], value: name } };
}
