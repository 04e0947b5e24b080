import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { applyCrds } from "../../infra/stack/servers.ts";
import type { Kind } from "../../shared/kube/kube-client.ts";
import { crdKind } from "../../shared/resources/crds.ts";
import { programs } from "../support/programs.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { upstreamDocuments } from "./upstream.ts";

interface Schema {
  type?: string;
  format?: string;
  enum?: unknown[];
  minimum?: number;
  maximum?: number;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  items?: Schema;
}

interface Version {
  name: string;
  served: boolean;
  storage: boolean;
  schema: { openAPIV3Schema: Schema };
  subresources?: object;
  additionalPrinterColumns?: { name: string; type: string; jsonPath: string }[];
}

interface CrdSpec {
  group: string;
  names: { kind: string; plural: string };
  scope: string;
  versions: Version[];
}

const PROJECTS = ["percona", "crunchy"];
const samples = upstreamDocuments(PROJECTS, "samples");
const crds = ["crds", "crds-latest"]
  .flatMap((folder) => upstreamDocuments([...PROJECTS, "karmada"], folder))
  // Members are named by a Secret instead.
  .filter(({ object }) => object.spec.group !== "cluster.karmada.io")
  .map(({ file, object }) => ({ file, name: object.metadata.name as string, spec: object.spec as CrdSpec }));

let box: Sandbox;
let created = 0;
beforeAll(async () => {
  box = await startSandbox();
  await applyCrds(box.kube, undefined, ["ResourceBinding"]);
});
afterAll(() => box.stop());

/** Stores an object under Refloat's CRD, status included, and expects it back whole. */
async function expectKept(kind: Kind, object: object) {
  const { apiVersion: _, kind: __, metadata: ___, status, ...body } = object as Record<string, unknown>;
  let stored = await box.kube.create(kind, { ...body, metadata: box.id(`object-${created++}`) });
  if (status) stored = await box.kube.replaceStatus(kind, { ...stored, status });
  const { apiVersion, metadata } = stored;
  expect(withoutNulls(stored)).toEqual(withoutNulls({ ...object, apiVersion, kind: kind.kind, metadata }));
}

/** Under any CRD, a null is the same as a field left out. */
function withoutNulls(object: object) {
  return JSON.parse(JSON.stringify(object, (_, value) => value ?? undefined));
}

/** `most` has every field, with the last or highest value allowed; `least` has only what is required. */
function example(schema: Schema, size: "least" | "most"): unknown {
  const most = size === "most";
  if (schema.enum) return schema.enum.at(most ? -1 : 0);
  switch (schema.type) {
    case "object": {
      if (schema.additionalProperties) return { key: example(schema.additionalProperties, size) };
      const named = Object.entries(schema.properties ?? {}).filter(([name]) => most || schema.required?.includes(name));
      return Object.fromEntries(named.map(([name, field]) => [name, example(field, size)]));
    }
    case "array":
      return [example(schema.items ?? {}, size)];
    case "string":
      return schema.format === "date-time" ? "2026-03-01T12:00:00Z" : "text";
    case "integer":
      return (most ? schema.maximum : schema.minimum) ?? 1;
    case "number":
      return 0.5;
    case "boolean":
      return most;
    default:
      return most ? "50%" : 1;
  }
}

/** One `least` example for each object in the schema, with only what is required on the way to it. */
function sparseExamples(schema: Schema): unknown[] {
  if (schema.items) return sparseExamples(schema.items).map((item) => [item]);
  if (schema.additionalProperties) return sparseExamples(schema.additionalProperties).map((key) => ({ key }));
  if (schema.type !== "object") return [];
  const least = example(schema, "least") as object;
  const inner = Object.entries(schema.properties ?? {}).flatMap(([name, field]) =>
    sparseExamples(field).map((value) => ({ ...least, [name]: value })),
  );
  return [least, ...inner];
}

describe.each(crds)("$spec.names.kind as in $file", ({ file, name, spec }) => {
  const served = spec.versions.filter((version) => version.served);

  it("has the same names, served versions, subresources and printer columns", async () => {
    const ours = ((await box.kube.get(crdKind, { namespace: "", name })) as unknown as { spec: CrdSpec }).spec;
    const outline = ({ name, storage, subresources, additionalPrinterColumns = [] }: Version) => ({
      name,
      storage,
      subresources,
      columns: additionalPrinterColumns.map(({ name, type, jsonPath }) => ({
        name: name.toUpperCase(),
        type,
        jsonPath,
      })),
    });
    // Karmada's later CRDs add short names and a column, and spell the others in capitals, as kubectl prints them.
    const isOlder = file.startsWith("karmada/crds/");
    expect(ours).toMatchObject({ names: spec.names, scope: spec.scope });
    if (!isOlder) expect(ours.names).toEqual(spec.names);
    const oursServed = ours.versions.filter((version) => version.served);
    const wanted = served
      .map(outline)
      .map((version) => (isOlder ? { ...version, columns: expect.arrayContaining(version.columns) } : version));
    expect(oursServed.map(outline)).toEqual(expect.arrayContaining(wanted));
  });

  it.each(served)("accepts and keeps, in $name, every field at once and each block alone", async (version) => {
    const kind = { apiVersion: `${spec.group}/${version.name}`, ...spec.names };
    const schema = version.schema.openAPIV3Schema;
    const objects = [example(schema, "most"), ...sparseExamples(schema).filter((object) => depth(object) <= 7)];
    for (const object of objects) await expectKept(kind, object as object);
  });
});

/** Deeper than this lie only Kubernetes' own types, which the `most` example covers. */
function depth(value: unknown): number {
  return typeof value === "object" && value ? 1 + Math.max(0, ...Object.values(value).map(depth)) : 0;
}

it.each(samples)("accepts $file and loses no field of it", async ({ object }) => {
  const names = crds.find(({ spec }) => spec.names.kind === object.kind)?.spec.names;
  if (!names) throw new Error(`Upstream has no CRD for ${object.kind}.`);
  await expectKept({ apiVersion: object.apiVersion, ...names }, object);
});

it.each(PROJECTS)("accepts every sample of %s from kubectl, with strict validation", (project) => {
  const ours = samples.filter(({ file }) => file.startsWith(project));
  const input = ours.map(({ object }, index) =>
    JSON.stringify({ ...object, metadata: { ...object.metadata, ...box.id(`strict-${index}`) } }),
  );
  const args = [
    `--kubeconfig=${box.servers.kubeconfig}`,
    `--cache-dir=${box.home}`,
    "create",
    "--validate=strict",
    "--dry-run=server",
    "-oname",
    "-f-",
  ];
  const names = execFileSync(join(programs.serversBin, "kubectl"), args, {
    input: input.join("\n"),
    encoding: "utf8",
    stdio: "pipe",
  });
  expect(names.trim().split("\n")).toHaveLength(ours.length);
});
