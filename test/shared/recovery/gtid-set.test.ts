import fc from "fast-check";
import { expect, test } from "vitest";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";

const A = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
const B = "9f000000-71ca-11e1-9e33-c80aa9429562";

const members = fc.uniqueArray(fc.tuple(fc.constantFrom(A, B, `${A}:tag`, "0"), fc.integer({ min: 1, max: 20 })), {
  selector: String,
  maxLength: 40,
});
const setOf = (list: [string, number][]) => GtidSet.of(list.map(([source, number]) => [source, [number, number]]));

test("set algebra agrees with plain lists, and text reads back", () => {
  const property = fc.property(members, members, (left, right) => {
    const inRight = (member: [string, number]) => right.some((other) => String(other) === String(member));
    const [a, b] = [setOf(left), setOf(right)];
    expect(a.size).toBe(left.length);
    expect(String(a.minus(b))).toBe(String(setOf(left.filter((member) => !inRight(member)))));
    expect(String(a.intersection(b))).toBe(String(setOf(left.filter(inRight))));
    expect(a.union(b).size).toBe(right.length + left.filter((member) => !inRight(member)).length);
    expect(b.contains(a)).toBe(left.every(inRight));
    expect(left.map(([source, number]) => b.has({ source, number }))).toEqual(left.map(inRight));
    expect(String(GtidSet.parse(String(a)))).toBe(String(a));
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  [` ${B.toUpperCase()}:7,\n${A}:1-3:4:9 `, `${A}:1-4:9,${B}:7`],
  [`${A}:1-2:Billing:1:5-6`, `${A}:1-2,${A}:billing:1:5-6`],
  ["0-1-42, 0-1-44", "0:42:44"],
  ["", ""],
])("reads %j", (text, canonical) => {
  expect(String(GtidSet.parse(text))).toBe(canonical);
});

test("a MariaDB position stands for everything up to it", () => {
  expect(String(GtidSet.parsePosition("0-1-42,7-2-3,9-1-0"))).toBe("0:1-42,7:1-3");
  expect(String(GtidSet.parsePosition(`${A}:4`))).toBe(`${A}:4`);
  expect(String(GtidSet.parse("0:1-5").advancedTo({ source: "0", number: 9 }))).toBe("0:1-9");
  expect(String(GtidSet.parse(`${A}:1-5`).advancedTo({ source: A, number: 9 }))).toBe(`${A}:1-5:9`);
});

test.each([A, `${A}:`, `${A}:0`, `${A}:5-2`, `${A}:tag`, "nonsense:1", "0:tag:1", `${A}:1-99999999999999999999`])(
  "refuses %j",
  (text) => {
    expect(() => GtidSet.parse(text)).toThrow(SyntaxError);
  },
);
