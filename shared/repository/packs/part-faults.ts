import { Refusal } from "../../errors.ts";

const MEND = "Put the object back from a copy or an earlier version, or use another backup.";

export function partDamaged(url: string, problem: string): Refusal {
  return new Refusal("PartDamaged", `The part ${url} is damaged: ${problem}. ${MEND}`);
}

export function partMissing(url: string): Refusal {
  const why = `The part ${url} is missing, though the manifest lists it with a checksum.`;
  return new Refusal("PartMissing", `${why} ${MEND}`);
}

export function wrongSize(size: number, expected: number): string {
  return `it is ${size < expected ? "shorter" : "longer"} than the ${expected} bytes in the manifest, so its checksum cannot match`;
}

export function writtenWrongly(url: string, problem: string): Refusal {
  const why = `The parts of ${url} match their checksums but were written wrongly.`;
  return new Refusal("PartDamaged", `${why} ${problem} Use another backup.`);
}

export function isPartFault(error: unknown): error is Refusal {
  return error instanceof Refusal && (error.reason === "PartDamaged" || error.reason === "PartMissing");
}

/** The folder's and the object's names in one of these messages, which is all that a task hands back. */
export function partNamedIn(message: string): { folder: string; name: string } | undefined {
  const [, folder, name] = /The part .*?\/([^/]+)\/([\w.-]+) is (?:damaged|missing)/.exec(message) ?? [];
  return folder && name ? { folder, name } : undefined;
}
