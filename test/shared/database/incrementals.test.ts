import { expect, it } from "vitest";
import { builderOn, chooseBase, extendChain, typeAskedOf } from "../../../shared/database/operations/incrementals.ts";
import {
  BACKUP_CHAIN,
  BACKUP_POINT,
  BACKUP_TYPE,
  PROGRESS,
  RESTORE_FAULT,
  VERIFIED,
} from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";

const DAY = 86_400_000;
const at = (day: number) => new Date(day * DAY).toISOString();
const s3 = { bucket: "backups", endpointUrl: "https://one.example" };
const storage = storageFromSpec({ s3 }, "storage");
const FULL = extendChain(undefined, at(0), 1000);
const DAMAGED = { passed: false, at: at(3), drill: "drill", backup: "b", reason: "PartDamaged", message: "" };

function backup(day: number, chain: object | undefined, { annotations = {}, metadata = {}, status = {} } = {}) {
  const point = {
    database: { namespace: "n", name: "db", uid: "u" },
    timeline: "t",
    position: "",
    consistentAt: at(day),
  };
  const marks = Object.entries({ [BACKUP_POINT]: point, [BACKUP_CHAIN]: chain, ...annotations });
  return {
    metadata: {
      name: `day-${day}`,
      uid: `${day}`,
      annotations: Object.fromEntries(marks.map(([name, value]) => [name, JSON.stringify(value)])),
      ...metadata,
    },
    status: { state: "Succeeded", destination: `s3://backups/db-${day}`, s3, ...status },
  } as Backup;
}

const [full, next] = [backup(0, FULL), backup(1, extendChain(FULL, at(1), 20))];
const choose = (backups: Backup[], request = {}) =>
  chooseBase(backups, { storage, now: 2 * DAY, isRoutine: true, isReadBack: false, ...request });

it("builds on the newest backup that has succeeded in that very storage, and is not being deleted", () => {
  const others = [
    backup(2, FULL, { status: { state: "Failed" } }),
    backup(3, FULL, { status: { destination: "s3://backups/other/db-3" } }),
    backup(4, FULL, { status: { s3: { ...s3, endpointUrl: "https://two.example" } } }),
    backup(5, FULL, { metadata: { deletionTimestamp: at(5) } }),
  ];
  expect(choose([full, next, ...others])).toMatchObject({
    base: next,
    folder: "db-1",
    chain: { length: 1, laterBytes: 20 },
  });
});

it.each([
  ["a week old", [full, next], { now: 7 * DAY - 60_000 }],
  ["cheaper", [full, backup(1, extendChain(FULL, at(1), 500))], {}],
  ["cheaper", [backup(1, { ...FULL, length: 60, laterBytes: 1000, lastBytes: 20 })], {}],
])("takes a full one when the last is %s, unless a person asks for an incremental", (why, backups, request) => {
  expect(choose(backups, request)).toEqual({ whyFull: expect.stringContaining(why) });
  expect(choose(backups, { ...request, isRoutine: false })).toHaveProperty("base");
});

it.each([
  ["no earlier backup", [backup(0, undefined)], {}],
  ["200 backups ago", [backup(1, { ...FULL, length: 200 })], {}],
  ["day-0 has failed a check", [backup(0, FULL, { annotations: { [VERIFIED]: DAMAGED } }), next], {}],
  [
    "day-0 has failed a check",
    [backup(0, FULL, { annotations: { [RESTORE_FAULT]: { last: "r", damage: { ...DAMAGED, restore: "r" } } } })],
    {},
  ],
  ["A claim", [full], { storage: { type: "filesystem" } }],
  ["archive tier", [full], { storage: { ...storage, storageClass: "GLACIER" }, isReadBack: true }],
])("takes a full one whoever asks: %s", (why, backups, request) => {
  expect(choose(backups, { ...request, isRoutine: false })).toEqual({ whyFull: expect.stringContaining(why) });
});

it("is not held back by damage from before the last full backup", () => {
  const fresh = backup(1, extendChain(undefined, at(1), 1000));
  expect(choose([backup(0, FULL, { annotations: { [VERIFIED]: DAMAGED } }), fresh])).toMatchObject({ base: fresh });
});

it("a backup that is under way holds its base, and no other", () => {
  const annotations = { [PROGRESS]: { uid: "2", step: "copy", since: at(2), notes: { base: { folder: "db-1" } } } };
  const running = backup(2, undefined, { annotations, status: { state: "Running" } });
  expect([builderOn(next, [running]), builderOn(full, [running])]).toEqual([running, undefined]);
  expect(builderOn(next, [backup(2, undefined, { annotations })])).toBeUndefined();
});

it("Percona's kind is full unless its annotation asks, and a misspelt one is refused", () => {
  const asking = (type?: string) => ({ metadata: { annotations: type && { [BACKUP_TYPE]: type } } }) as Backup;
  expect([typeAskedOf(asking()), typeAskedOf(asking(" incremental"))]).toEqual(["Full", "Incremental"]);
  expect(() => typeAskedOf(asking("incr"))).toThrow(
    'The annotation refloat.dev/backup-type is "incr". Set it to Full or Incremental.',
  );
});
