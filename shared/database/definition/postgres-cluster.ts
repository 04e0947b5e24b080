import type { PostgresCluster } from "../../resources/crunchy/postgres-cluster.ts";
import { redact } from "./redact.ts";
import { newClaimSpec } from "./references.ts";
import type { Definition } from "./schema.ts";

/** The rest of a spec reaches the outside, or names what is the original's own. */
const CLONED = [
  "postgresVersion",
  "postGISVersion",
  "image",
  "imagePullPolicy",
  "imagePullSecrets",
  "port",
  "openshift",
  "supplementalGroups",
  "users",
  "patroni",
];
const OF_INSTANCES = [
  "name",
  "dataVolumeClaimSpec",
  "walVolumeClaimSpec",
  "tablespaceVolumes",
  "resources",
  "tolerations",
  "priorityClassName",
];

/** One instance of a PostgresCluster, without its pgBackRest repositories, its proxy and its sidecars. */
export function defineCluster({ metadata, spec }: PostgresCluster): Pick<Definition, "object" | "leftOut"> {
  const pick = (block: object = {}, names: string[]): Record<string, unknown> =>
    Object.fromEntries(Object.entries(block).filter(([field]) => names.includes(field)));
  const instances = pick(spec?.instances?.[0], OF_INSTANCES);
  for (const claim of ["dataVolumeClaimSpec", "walVolumeClaimSpec"])
    instances[claim] &&= newClaimSpec(instances[claim] as object);
  const leftOut = Object.keys(spec ?? {}).filter((field) => ![...CLONED, "instances", "shutdown"].includes(field));
  return {
    object: {
      metadata: { name: metadata.name },
      spec: redact({ ...pick(spec, CLONED), instances: [{ ...instances, replicas: 1 }] }),
    },
    leftOut: leftOut.map((field) => `spec.${field}`),
  };
}
