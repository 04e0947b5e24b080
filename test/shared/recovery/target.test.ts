import { expect, onTestFinished, test, vi } from "vitest";
import { parseTarget } from "../../../shared/recovery/target.ts";

const UUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

test.each([
  ["2026-03-01 12:00:00", "2026-03-01T12:00:00.000Z"],
  [" 2026-03-01T12:00:00Z\n", "2026-03-01T12:00:00.000Z"],
  ["2026-03-01 12:00:00 UTC", "2026-03-01T12:00:00.000Z"],
  ["2026-03-01 12:00:00.25", "2026-03-01T12:00:00.250Z"],
  ["2026-03-01t12:00:00.123456789z", "2026-03-01T12:00:00.123Z"],
  ["2026-03-01T12:00+0100", "2026-03-01T11:00:00.000Z"],
  ["2026-03-01 12:00", "2026-03-01T12:00:00.000Z"],
  ["2026-03-01 12:00:00+05:30", "2026-03-01T06:30:00.000Z"],
  ["2026-03-01 12:00:00 -08", "2026-03-01T20:00:00.000Z"],
])("reads the date %j, in any zone of the process", (date, moment) => {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [zone, offset] of [
    ["UTC", 0],
    ["America/Los_Angeles", 480],
    ["Asia/Kathmandu", -345],
  ] as const) {
    vi.stubEnv("TZ", zone);
    expect(new Date(moment).getTimezoneOffset()).toBe(offset);
    expect(parseTarget({ type: "Date", date })).toEqual({ type: "date", at: Date.parse(moment) });
  }
});

test.each([
  "",
  "2026-03-01",
  "01/03/2026 12:00:00",
  "2026-02-30 12:00:00",
  "2026-03-01 24:00:00",
  "2026-03-01 12:00:61",
  "2026-03-01 12:00:00 CET",
  "yyyy-mm-dd hh:mm:ss",
])("refuses the date %j", (date) => {
  expect(() => parseTarget({ type: "date", date })).toThrow(/spec\.pitr\.date.*YYYY-MM-DD HH:MM:SS/);
});

test("a transaction is one GTID, and a skip any set", () => {
  expect(parseTarget({ type: "transaction", gtid: `${UUID}:7` })).toEqual({
    type: "transaction",
    gtid: { source: UUID, number: 7 },
  });
  expect(parseTarget({ type: "transaction", gtid: "0-1-7" })).toEqual({
    type: "transaction",
    gtid: { source: "0", number: 7 },
  });
  expect(parseTarget({ type: "skip", gtid: `${UUID}:7-9` })).toEqual({ type: "skip", gtids: `${UUID}:7-9` });
  expect(() => parseTarget({ type: "transaction", gtid: `${UUID}:7-9` })).toThrow("names 3 transactions");
  expect(() => parseTarget({ type: "skip" })).toThrow("spec.pitr.gtid is empty");
});

test.each(["latest", "LATEST", " Latest\n"])("reads the type %j", (type) => {
  expect(parseTarget({ type })).toEqual({ type: "latest" });
});

test("reads a set as the server prints it, or as it is pasted", () => {
  const gtid = ` ${UUID.toUpperCase()}:1-3 : 7,\r\n${UUID}:Billing:4,\n`;
  expect(parseTarget({ type: "SKIP", gtid })).toEqual({ type: "skip", gtids: `${UUID}:1-3:7,${UUID}:billing:4` });
  expect(() => parseTarget({ type: "skip", gtid: `${UUID}:1 ${UUID}:2` })).toThrow("is malformed");
});
