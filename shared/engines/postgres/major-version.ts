import { Refusal } from "../../errors.ts";

export function majorOf(versionText: string): number {
  return Number(/\d+/.exec(versionText)?.[0]);
}

/** A host starts restored files with the version that it `runs`, where it has one. */
export function refuseOtherMajor(backupVersion: string, runs: number | undefined): void {
  const major = majorOf(backupVersion);
  if (!runs || major === runs) return;
  const change = major < runs ? "go back first with `refloat upgrade --undo`" : "upgrade first";
  throw new Refusal(
    "IncompatibleVersion",
    `The backup is of PostgreSQL ${major}, and this database runs ${runs}. Bring tables back with --table, make a clone, or ${change}.`,
  );
}
