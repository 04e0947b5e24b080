import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { customResourceDefinitions } from "../../shared/resources/crds.ts";
import { OWN_VERSION } from "../../shared/resources/fields.ts";
import { anchorOf, codeBlocks, PAGES, readPage, table } from "./markdown.ts";

interface Schema {
  type?: string;
  format?: string;
  description?: string;
  enum?: string[];
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  items?: Schema;
}

interface Definition {
  group: string;
  names: { kind: string; plural: string };
  versions: { name: string; schema: { openAPIV3Schema: Schema } }[];
}

const KINDS = customResourceDefinitions()
  .map((crd) => (crd as unknown as { spec: Definition }).spec)
  .filter(({ group, versions }) => `${group}/${versions[0].name}` === OWN_VERSION)
  .map(({ group, names, versions }) => ({ ...names, group, schema: versions[0].schema.openAPIV3Schema }));

const GUIDES: Record<string, string> = {
  BackupPolicy: "[Protect a database](protect.md)",
  Backup: "[Backups](backup-and-restore.md#backups)",
  Restore: "[Restores](backup-and-restore.md#restores)",
  Upgrade: "[Upgrade PostgreSQL](upgrade.md)",
  Preview: "[Look first](look-first.md)",
  Drill: "[Drills](protect.md#drills)",
};

/** Fields whose own fields are Kubernetes' usual ones, or are listed elsewhere on the page. */
const NOT_EXPANDED = /\.(conditions|backupSource|lastVerify|firing|problem)$|^status\.(s3|azure)$|^spec\.checks$/;

/** For fields that their schema does not describe, by the end of their path. The first that matches holds. */
const MEANINGS: Record<string, string> = {
  "status.s3": "The storage's block, as in a BackupPolicy's `spec.storage`.",
  "status.azure": "The same for Azure.",
  "targetRef.kind": "PerconaXtraDBCluster or StatefulSet. A BackupPolicy may also name a PostgresCluster.",
  "spec.schedules": "When to take backups.",
  "spec.retention": "What to keep. A backup stays if any one rule keeps it.",
  "spec.encryption": "Encrypts backups, binlogs and snapshots before they leave the pod.",
  "spec.drills": "When and how to prove that backups restore.",
  "drills.checks": "Queries that each drill runs on its copy.",
  "spec.bandwidth": "Caps on what tasks move.",
  "spec.pitr": "The point to replay to. Without it, the backup is restored as it is.",
  storageClass: "The storage class or access tier of a backup's parts.",
  region: "By default the one in an Amazon `endpointUrl`, else us-east-1.",
  endpointUrl: "The service's address. By default Amazon's or Azure's own.",
  blockSize: "Has no effect.",
  concurrency: "Has no effect.",
  "containerOptions.env": "Variables for the tasks.",
  "containerOptions.args": "Arguments for Percona's programs. Only some are taken.",
  activeDeadlineSeconds: "Limits the copy, with its retries.",
  startingDeadlineSeconds: "Limits the wait for a ready member.",
  runningDeadlineSeconds: "Limits the wait for a pod to be scheduled and get its image.",
  suspendedDeadlineSeconds: "Limits each stay in Suspended.",
  transferMethod: "How pg_upgrade moves the files. Link by default.",
  fromPostgresVersion: "The major version that the database runs.",
  toPostgresVersion: "The major version to go to.",
  "spec.metadata": "For the tasks' pods.",
  "spec.resources": "For the tasks' pods.",
  "status.completed": "When it ended.",
  "status.destination": "Where the backup is stored.",
  "status.protection": "The facts behind the Protected condition.",
  "status.notifications": "The state of each webhook.",
  restorableFrom: "The start of the recovery window.",
  restorableUntil: "Its end.",
  lastDrill: "What the newest drill found.",
  lastVerify: "What the newest verify found, in the shape of `lastDrill`.",
  "pending[].problem": "In the shape of an item of `status.protection.problems`.",
};

const INTRODUCTION = `# Fields

<!-- \`npm run test:unit -- test/docs --update\` writes this page from the schemas. Do not edit it. -->

Every field of Refloat's own kinds, in \`${OWN_VERSION}\`: ${KINDS.map(({ kind }) => `[${kind}](#${anchorOf(kind)})`).join(", ")}.

\`[]\` marks the items of a list. A required field is required only where its parent is given. An \`object\` with no fields
listed is one of Kubernetes' own types, or the shape that its row names. For a PerconaXtraDBCluster, see
[Percona's fields](percona-fields.md).`;

function typeOf(schema: Schema): string {
  if (schema.enum) return schema.enum.map((value) => `\`${value}\``).join(", ");
  if (schema.items) return `list of ${typeOf(schema.items)}s`;
  if (schema.additionalProperties) return `map of ${typeOf(schema.additionalProperties)}s`;
  return schema.format === "date-time" ? "time" : (schema.type ?? "integer or string");
}

function rowsOf(parent: Schema, front: string): string[][] {
  const isRequired = (name: string) => front.startsWith("spec") && (parent.required ?? []).includes(name);
  const fields = Object.entries(parent.properties ?? {}).sort(
    ([a], [b]) => Number(isRequired(b)) - Number(isRequired(a)),
  );
  return fields.flatMap(([name, field]) => {
    const path = `${front}.${name}`;
    const required = isRequired(name) ? ", required" : "";
    const meaning = field.description ?? Object.entries(MEANINGS).find(([end]) => `.${path}`.endsWith(`.${end}`))?.[1];
    const below = NOT_EXPANDED.test(path) ? [] : rowsOf(field.items ?? field, field.items ? `${path}[]` : path);
    return [[`\`${path}\``, typeOf(field) + required, meaning ?? ""], ...below];
  });
}

/** The paths in a value that its schema does not name. The API server would keep them, to no effect. */
function unknownFields(value: unknown, schema: Schema, path: string): string[] {
  const { items, properties } = schema;
  if (Array.isArray(value)) return items ? value.flatMap((item) => unknownFields(item, items, `${path}[]`)) : [path];
  if (!properties) return [];
  return Object.entries(value as object).flatMap(([name, field]) =>
    properties[name] ? unknownFields(field, properties[name], `${path}.${name}`) : [`${path}.${name}`],
  );
}

test("the reference of fields is what the schemas define", async () => {
  const sections = KINDS.flatMap(({ kind, plural, group, schema }) => [
    `## ${kind}`,
    `\`kubectl get ${plural}.${group}\` lists them.${GUIDES[kind] ? ` See ${GUIDES[kind]}.` : ""}`,
    ...["spec", "status"].map((part) =>
      table(["Field", "Type", "Meaning"], rowsOf(schema.properties?.[part] ?? {}, part)),
    ),
  ]);
  await expect(`${[INTRODUCTION, ...sections].join("\n\n")}\n`).toMatchFileSnapshot("../../docs/fields.md");
});

test("every manifest of our kinds in a code block has only fields that exist", () => {
  const checked = PAGES.flatMap((page) =>
    [...codeBlocks(readPage(page), "yaml"), ...(readPage(page).match(/(?<=<<EOF\n).*?(?=^EOF$)/gms) ?? [])]
      .flatMap((block) => parseAllDocuments(block).map((document) => document.toJS()))
      .filter((object) => object?.apiVersion === OWN_VERSION)
      .map(({ kind, spec }) => {
        const schema = KINDS.find((known) => known.kind === kind)?.schema.properties?.spec;
        return schema ? unknownFields(spec, schema, `${page}: ${kind}.spec`) : [`${page}: ${kind}`];
      }),
  );
  expect(checked.length).toBeGreaterThan(10);
  expect(checked.flat()).toEqual([]);
});
