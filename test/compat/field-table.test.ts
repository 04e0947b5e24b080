import { expect, test } from "vitest";
import {
  BACKUP_FIELDS,
  CLUSTER_FIELDS,
  KUBERNETES_FIELDS,
  RESTORE_FIELDS,
  type ServedFields,
} from "../../shared/resources/served-fields.ts";
import { upstreamDocuments } from "./upstream.ts";

interface Schema {
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  items?: Schema;
}

const KINDS: Record<string, ServedFields> = {
  PerconaXtraDBCluster: { ...CLUSTER_FIELDS, ...KUBERNETES_FIELDS },
  PerconaXtraDBClusterBackup: BACKUP_FIELDS,
  PerconaXtraDBClusterRestore: RESTORE_FIELDS,
};

const INTRODUCTION = `# Percona's fields

What Refloat does with each field under \`spec\`, for Percona's CRDs from v1.14.0 to v1.19.0 on Kubernetes. A field stands
for all that lies below it. One that is warned about is accepted and kept, has no effect, and raises the Event
\`UnservedFields\`. \`npm run test:compat -- field-table --update\` writes this page from \`shared/resources/served-fields.ts\`.
`;

/** Each path, down to where all below it fares the same. */
function pathsIn(schema: Schema, front: string, served: string[]): string[] {
  const { properties, additionalProperties } = schema.items ?? schema;
  const children = Object.entries(properties ?? (additionalProperties ? { "*": additionalProperties } : {}));
  return children.flatMap(([name, child]) => {
    const path = front + name;
    return served.some((other) => other.startsWith(`${path}.`)) ? pathsIn(child, `${path}.`, served) : [path];
  });
}

test("the table of fields is what the code serves, for every field of upstream's", async () => {
  const crds = ["crds", "crds-latest"].flatMap((set) =>
    upstreamDocuments(["percona"], set).map(({ object }) => object.spec),
  );
  const sections = Object.entries(KINDS).map(([kind, fields]) => {
    const paths = crds
      .filter(({ names }) => names.kind === kind)
      .map(({ versions }) => versions.find(({ storage }: { storage: boolean }) => storage).schema.openAPIV3Schema)
      .flatMap(({ properties }) => pathsIn(properties.spec, "", Object.keys(fields)));
    const all = [...new Set(paths)].sort();
    const list = (fares: true | undefined) =>
      all.flatMap((path) => (fields[path] === fares ? [`\`${path}\``] : [])).join(", ");
    const differences = all.flatMap((path) =>
      typeof fields[path] === "string" ? [`| \`${path}\` | Served with a difference: ${fields[path]} |`] : [],
    );
    const rows = [`| ${list(true)} | Served |`, ...differences, `| ${list(undefined)} | Warned about |`];
    return [`## ${kind}`, "", "| Field | Refloat |", "|---|---|", ...rows, ""].join("\n");
  });
  await expect([INTRODUCTION, ...sections].join("\n")).toMatchFileSnapshot("../../docs/percona-fields.md");
});
