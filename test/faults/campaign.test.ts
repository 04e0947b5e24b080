import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { type Commit, type Row, wrongRows } from "./checks/rows.ts";
import { MUTANTS, mutate, PEOPLE_MUTANTS } from "./mutants.ts";

describe("the ledger's check", () => {
  const rowsOf = (tokens: string): Row[] => [...tokens].map((token, index) => [index + 1, token]);
  const sent = (token: string, number?: number): Commit => ({
    token,
    server: "one",
    sentAt: 0,
    acknowledged: number ? { number, at: number } : undefined,
  });
  const expected = { first: rowsOf("ab"), later: [sent("c", 3), sent("d", 4), sent("e")] };

  it("takes a commit whose answer was lost, and its absence too", () => {
    expect([wrongRows(rowsOf("abcd"), expected), wrongRows(rowsOf("abcde"), expected)]).toEqual([undefined, undefined]);
  });

  it.each([
    ["a lost commit", rowsOf("abc"), "1 acknowledged commits are lost, from row 4"],
    ["commits in another order", rowsOf("abdc"), "2 acknowledged commits are lost"],
    ["a hole", rowsOf("abcd").toSpliced(2, 1), "rows 3 to 3 are missing"],
    ["another history", rowsOf("axcd"), "row 2 of the first 2"],
    ["an empty table", [], "row 1 of the first 2"],
    ["a row that was never sent", rowsOf("abcdx"), "1 rows, from 5 on, do not belong"],
    ["a commit applied twice", rowsOf("abcdd"), "1 rows, from 5 on, do not belong"],
  ])("finds %s", (_, rows, finding) => {
    expect(wrongRows(rows, expected)).toContain(finding);
  });

  it("asks of a backup only the commits from before it", () => {
    const before = (at: number) => ({ ...expected, isRequired: (it: Commit) => Number(it.acknowledged?.at) < at });
    expect(wrongRows(rowsOf("abc"), before(4))).toBeUndefined();
    expect(wrongRows(rowsOf("abc"), before(5))).toContain("lost");
  });
});

it.each([...MUTANTS, ...PEOPLE_MUTANTS])(
  "the build without $name still differs from the product where it should",
  ({ edits }) => {
    for (const edit of edits) {
      const source = readFileSync(edit.file, "utf8");
      expect(mutate(source, edit)).not.toBe(source);
      expect(() => mutate("", edit)).toThrow("0 times");
    }
  },
);
