import type { Conflict } from "../../../repository/undo-report.ts";
import type { ShownRow } from "./shown-rows.ts";

/* The command line and the dashboard say these alike. */

/** A number stands bare and other text in quotes, so that NULL is not taken for "NULL". */
export function quoted(value: string | null | undefined): string {
  if (value === undefined) return "(not logged)";
  if (value === null) return "NULL";
  return /^-?\d+(\.\d+)?$/.test(value) ? value : JSON.stringify(value);
}

/** Such as `id=5`. Empty where the key is not known. */
export function showKey({ key, before, after }: Pick<ShownRow, "key" | "before" | "after">): string {
  return key.map((name) => `${name}=${quoted((before ?? after)?.[name])}`).join(" ");
}

export function describeConflict({ kind, other }: Conflict): string {
  switch (kind) {
    case "Changed":
      return "changed again";
    case "Deleted":
      return "no longer there";
    case "KeyReused":
      return other ? `another row has its value of key ${other}` : "another row has its key";
    case "Referenced":
      return `rows of ${other} refer to it`;
    case "ParentMissing":
      return `its row in ${other} is missing`;
  }
}
