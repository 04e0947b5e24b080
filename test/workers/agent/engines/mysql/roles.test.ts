import { expect, test } from "vitest";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { sharedByWriters } from "../../../../../workers/agent/engines/mysql/binlog/failover.ts";
import { choosePrimary } from "../../../../../workers/agent/engines/mysql/server/roles.ts";

const upTo = (lasts: Record<string, number>) =>
  GtidSet.of(Object.entries(lasts).map(([source, last]) => [source, [1, last]]));
const member = (name: string, lasts: Record<string, number>, role = {}) => ({
  name,
  role: { readOnly: false, hasChannel: false, following: false, holds: upTo(lasts), newest: upTo(lasts), ...role },
});
const REPLICA = { hasChannel: true, following: true };
const STOPPED = { hasChannel: true };

test.each([
  ["a writable replica follows it", [member("no", { a: 9 }, REPLICA), member("yes", { a: 9 })]],
  ["a replica was stopped", [member("no", { a: 9 }, STOPPED), member("yes", { a: 9 })]],
  ["the old primary came back writable", [member("no", { a: 9 }), member("yes", { a: 9, b: 1 }, STOPPED)]],
  ["the old primary is fenced and ahead", [member("no", { a: 9 }, { readOnly: true }), member("yes", { a: 8 })]],
  ["all are read-only", [member("no", {}, { ...STOPPED, readOnly: true }), member("yes", {}, { readOnly: true })]],
])("the primary is found where %s", (_, members) => {
  expect([members, members.toReversed()].map((all) => choosePrimary(all, false)?.name)).toEqual(["yes", "yes"]);
});

test("a replica is not taken for the primary that is away, unless it is the database's only server", () => {
  const members = [member("replica", { a: 9 }, REPLICA)];
  expect([false, true].map((alone) => choosePrimary(members, alone)?.name)).toEqual([undefined, "replica"]);
});

test.each([
  [{ a: 9 }, { a: 8, b: 1 }],
  [{ a: 9 }, { a: 9 }],
])("two servers that follow nobody, with %j and %j, are refused by name", (first, second) => {
  expect(() => choosePrimary([member("one", first), member("two", second)], false)).toThrow(/^one and two each/);
});

test.each([
  ["has it all", { "0-1": 10 }, 10],
  ["has it all, and went on", { "0-1": 10, "0-2": 14 }, 10],
  ["lacks the end", { "0-1": 7 }, 7],
  ["gave the missing numbers to its own transactions", { "0-1": 7, "0-2": 14 }, 7],
])("a promoted MariaDB that %s shares only what one server wrote", (_, holds, last) => {
  expect(sharedByWriters(upTo({ 0: 10 }), { "0-1": 10 }, upTo(holds))).toEqual(upTo({ 0: last }));
});
