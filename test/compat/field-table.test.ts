import { expect, test } from "vitest";
import {
  BACKUP_FIELDS,
  CLUSTER_FIELDS,
  KUBERNETES_FIELDS,
  RESTORE_FIELDS,
  type ServedFields,
  UNTESTED_FIELDS,
} from "../../shared/resources/percona/served-fields.ts";
import { UNSERVED_REASONS } from "../../shared/resources/percona/unserved-reasons.ts";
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
\`UnservedFields\`. One that is untested gives objects that the API server accepts, but its image has never been run.
\`npm run test:compat -- field-table --update\` writes this page from \`shared/resources/percona/served-fields.ts\`.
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

/** The paths of one kind in these sets of CRDs. */
function pathsOf(kind: string, ...sets: string[]): string[] {
  const paths = sets
    .flatMap((set) => upstreamDocuments(["percona"], set))
    .filter(({ object }) => object.spec.names.kind === kind)
    .map(({ object }) => object.spec.versions.find(({ storage }: { storage: boolean }) => storage))
    .flatMap(({ schema }) => pathsIn(schema.openAPIV3Schema.properties.spec, "", Object.keys(KINDS[kind] ?? {})));
  return [...new Set(paths)].sort();
}

function verdictOn(kind: string, path: string): string {
  const served = KINDS[kind]?.[path];
  if (!served) return `Warned about: ${UNSERVED_REASONS[kind]?.[path]}`;
  const how = UNTESTED_FIELDS.includes(path.split(".")[0] ?? "") ? "Rendered, untested" : "Served";
  return served === true ? how : `${how}, with a difference: ${served}`;
}

test.each(Object.keys(KINDS))("every field of %s is either served or has a reason why not", (kind) => {
  const unserved = pathsOf(kind, "crds", "crds-latest").filter((path) => !KINDS[kind]?.[path]);
  expect(Object.keys(UNSERVED_REASONS[kind] ?? {}).sort()).toEqual(unserved);
});

test("the table of fields is what the code serves, for every field of upstream's", async () => {
  const order = ["Served", "Rendered", "Warned"];
  const sections = Object.keys(KINDS).map((kind) => {
    const rows = new Map<string, string[]>();
    for (const path of pathsOf(kind, "crds", "crds-latest")) {
      const verdict = verdictOn(kind, path);
      rows.set(verdict, [...(rows.get(verdict) ?? []), `\`${path}\``]);
    }
    const rank = (verdict: string) =>
      2 * order.findIndex((word) => verdict.startsWith(word)) + Number(verdict.includes(":"));
    const lines = [...rows]
      .sort(([a], [b]) => rank(a) - rank(b))
      .map(([verdict, paths]) => `| ${paths.join(", ")} | ${verdict} |`);
    return [`## ${kind}`, "", "| Field | Refloat |", "|---|---|", ...lines, ""].join("\n");
  });
  await expect([INTRODUCTION, ...sections].join("\n")).toMatchFileSnapshot("../../docs/percona-fields.md");
});
