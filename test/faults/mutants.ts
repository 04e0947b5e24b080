import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";
import type { ActionName } from "./people/sequence.ts";
import type { Plan } from "./plan.ts";

/** A build in which one safeguard is switched off. The product itself has no such switch. */
export interface Mutant {
  name: string;
  edits: { file: string; from: string; to: string }[];
  /** The rounds that lean on the safeguard. */
  isTriedBy(plan: Plan): boolean;
  /** What the campaign must find, so that a round which breaks for another cause does not count. */
  finding: RegExp;
}

const hasOnly = (plan: Plan, name: string) => plan.faults.length === 1 && plan.faults[0]?.kind.name === name;

export const MUTANTS: Mutant[] = [
  {
    name: "second-download",
    edits: [
      { file: "shared/repository/packs/pack-reader.ts", from: "withSecondTry(() => read(copy))", to: "read(copy)" },
    ],
    isTriedBy: (plan) => plan.operation === "restore" && hasOnly(plan, "storage-bit-flip"),
    // The mirror saves the restore, and the sound backup is still blamed.
    finding: /The part .* is damaged|no longer counts as good, though it restores/,
  },
  {
    name: "continuity",
    edits: [
      { file: "shared/recovery/survey-route.ts", from: "if (!missing.isEmpty)", to: "if (false)" },
      {
        file: "shared/database/history/route-reader.ts",
        from: "if (!missing.isEmpty && !this.crossGaps)",
        to: "if (false)",
      },
    ],
    isTriedBy: (plan) => plan.operation === "restore" && plan.point === "latest" && hasOnly(plan, "binlogs-purged"),
    finding: /rows \d+ to \d+ are missing/,
  },
  {
    name: "lease",
    edits: [
      {
        file: "workers/runtime/database-lease.ts",
        from: "if (lease?.spec?.holderIdentity === uid) return CONTINUE;",
        to: "return CONTINUE;",
      },
    ],
    isTriedBy: (plan) => plan.operation === "rivals" && hasOnly(plan, "storage-500"),
    finding: /worked on the database at once/,
  },
];

/** One that a sequence of people's actions catches. */
export interface PeopleMutant extends Omit<Mutant, "isTriedBy"> {
  /** How that sequence begins. */
  actions: ActionName[];
}

export const PEOPLE_MUTANTS: PeopleMutant[] = [
  {
    name: "safety-backup",
    edits: [
      {
        file: "workers/agent/engines/mysql/mysql-engine.ts",
        from: "if (!existsSync(dataDir)) return false;",
        to: "return false;",
      },
    ],
    actions: ["restore a backup"],
    finding: /have no safety backup/,
  },
  {
    name: "lineage",
    edits: [
      {
        file: "shared/recovery/retention/judge-backups.ts",
        from: "for (const id of leftBehind) {",
        to: "for (const id of []) {",
      },
    ],
    actions: ["keep one", "lose the volume", "back up"],
    finding: /the lost data cannot be brought back/,
  },
];

/** Throws unless the edit still matches in exactly one place. */
export function mutate(source: string, { file, from, to }: Mutant["edits"][number]) {
  const places = source.split(from).length - 1;
  if (places !== 1) throw new Error(`${file} has "${from}" ${places} times, not once. Mend test/faults/mutants.ts.`);
  return source.replace(from, to);
}

/** Builds an edited copy of the sources with the product's own build, and returns the folder of its bundles. */
export async function buildMutant({ edits }: Pick<Mutant, "edits">, folder: string) {
  for (const name of ["functions", "workers", "shared", "infra", "package.json", "package-lock.json", "tsconfig.json"])
    cpSync(join(CHECKOUT, name), join(folder, name), { recursive: true });
  symlinkSync(join(CHECKOUT, "node_modules"), join(folder, "node_modules"));
  for (const edit of edits) {
    const path = join(folder, edit.file);
    writeFileSync(path, mutate(readFileSync(path, "utf8"), edit));
  }
  const { bundleInto } = await import(pathToFileURL(join(folder, "infra/bootstrap/build.mjs")).href);
  await bundleInto(join(folder, "bundles"));
  return join(folder, "bundles");
}
