import { isDeepStrictEqual } from "node:util";
import { abridged } from "../../../../shared/format.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { about, risk, warning } from "../../protocol/findings.ts";
import type { Catalog } from "./catalog.ts";

/** Leaves out what the serving database changed between two readings, since a dump in between may have either. */
export function settled(first: Catalog, second: Catalog): Catalog {
  return new Map([...first].filter(([name, facts]) => isDeepStrictEqual(facts, second.get(name))));
}

/** What an upgrade loses or changes. An object or a column that only the new version has is that version's own. */
export function checkDifferences(before: Catalog, after: Catalog): Finding[] {
  const [lost, unfinished, changed]: [string[], string[], string[]] = [[], [], []];
  for (const [name, was] of before) {
    const is = after.get(name);
    if (!is) (was.indisvalid === "false" ? unfinished : lost).push(name);
    const columns = Object.keys(was).filter(
      (column) => is && column in is && !isDeepStrictEqual(was[column], is[column]) && !isHarmless(column, was, is),
    );
    // Other columns may hold a password, as a user mapping's options do.
    const shown = columns.map((column) =>
      column.endsWith("acl") ? `${column} from {${was[column]}} to {${is?.[column]}}` : column,
    );
    if (shown.length > 0) changed.push(`${name} (${abridged(shown.join(", "), 300)})`);
  }
  return [
    ...about(lost, (names) =>
      risk(
        "Differences",
        `The upgrade would lose ${names}.`,
        "Move each into a schema of your own, or create it again afterwards.",
      ),
    ),
    ...about(changed, (names) =>
      risk(
        "Differences",
        `The upgrade would change, in the catalog's columns that are named: ${names}.`,
        "Keep a schema dump, and set them again afterwards.",
      ),
    ),
    ...about(unfinished, (names) =>
      warning(
        "Differences",
        `Indexes that are invalid will be left out: ${names}.`,
        "Run REINDEX on those that you want to keep.",
      ),
    ),
  ];
}

function isHarmless(column: string, was: Record<string, unknown>, is: Record<string, unknown>): boolean {
  // From 17 on, a partition shares its table's identity column.
  if (column === "attidentity") return was.attidentity === "";
  // `substream` was true or false, and is a letter from 16 on.
  if (column === "substream") return String(was.substream)[0] === is.substream;
  // A partitioned table has no files, and 18 no longer calls one unlogged. Its partitions stay as they are.
  if (column === "relpersistence") return was.relkind === "p" || was.relkind === "I" || was.relkind === "S";
  // ICU's collations had their locale in these columns before 15, and have it in a column of its own since.
  return (column === "collcollate" || column === "collctype") && was.collprovider === "i";
}
