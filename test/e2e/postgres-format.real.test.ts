import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { currentBuild } from "../../infra/bootstrap/build.mjs";
import { storageEnv } from "../../infra/stack/env-file.ts";
import { formatLsn, parseLsn } from "../../shared/engines/postgres/lsn.ts";
import { WalDamaged, WalScanner } from "../../shared/engines/postgres/wal-scanner.ts";
import { listSegments } from "../../shared/repository/segment.ts";
import { walMerging } from "../../workers/agent/engines/postgres/archive/merge-wal.ts";
import { unprivileged } from "../../workers/platform/local/unprivileged.ts";
import { POSTGRES } from "../faults/engines/postgres.ts";
import { postgresBin, programs } from "../support/programs.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { shellIn } from "../support/shell.ts";
import { followFormatDoc, scratchFolder } from "../support/stock-postgres.ts";

// What a release once stored. Never regenerate it: a new format gets a folder of its own.
const FIXTURE = join(import.meta.dirname, "../fixtures/postgres-1");
const [TIMELINE] = readdirSync(join(FIXTURE, "timelines"));
const NOTES = [
  [1, "in the backup"],
  [2, "before the point"],
  [3, "in the next file"],
];
const WAL_FILE = 16 * 1024 ** 2;
const notesIn = async (dir: string) => (await POSTGRES.readFolder(dir, "TABLE notes ORDER BY id")).rows;

let sandbox: Sandbox;
let shell: ReturnType<typeof shellIn>;
let refloat: string;

beforeAll(async () => {
  sandbox = await startSandbox();
  for (const entry of readdirSync(FIXTURE, { recursive: true, withFileTypes: true }).filter((one) => one.isFile())) {
    const file = join(entry.parentPath, entry.name);
    await sandbox.stores.s3.put(relative(FIXTURE, file), readFileSync(file));
  }
  shell = shellIn(sandbox.home, { ...storageEnv(sandbox.servers), REFLOAT_POSTGRES_BIN: programs.postgresBin });
  refloat = (await unprivileged()([process.execPath, join(await currentBuild(), "refloat.mjs")])).join(" ");
});

afterAll(() => sandbox?.stop());

async function restored(flags: string) {
  const dir = join(scratchFolder(), "data");
  await shell.ok(`${refloat} restore s3://${sandbox.bucket} ${flags} --into ${dir}`);
  return notesIn(dir);
}

test("a stored backup and its WAL open with stock tools, as the manual describes", async () => {
  expect(await notesIn(followFormatDoc(FIXTURE))).toEqual(NOTES);
});

test("they restore from the bucket alone, also once the segments have been merged", async () => {
  const store = sandbox.stores.s3;
  expect(await restored("--to latest")).toEqual(NOTES);

  const segments = await listSegments(store, TIMELINE);
  await walMerging.merge(store, TIMELINE, segments, new AbortController().signal);
  await store.delete(segments.map(({ key }) => key));

  expect(await listSegments(store, TIMELINE)).toHaveLength(1);
  expect(await restored("--point release")).toEqual(NOTES.slice(0, 2));
  expect(await restored("--to latest")).toEqual(NOTES);
  await shell.ok(`${refloat} verify s3://${sandbox.bucket}`);
  expect((await shell.json(`${refloat} list s3://${sandbox.bucket}`)).items).toHaveLength(1);
});

test("the scanner finds the records that pg_waldump does, wherever the stream is cut, and no flipped bit escapes it", async () => {
  const folder = join(FIXTURE, "timelines", TIMELINE, "segments");
  const name = readdirSync(folder).find((one) => one.startsWith("0000000067108960-")) as string;
  const [from, to] = name.split("-").map(Number);
  const wal = execFileSync(join(programs.toolsBin, "zstd"), ["-dc", join(folder, name)]);
  const range = [
    "--path",
    join(followFormatDoc(FIXTURE), "pg_wal"),
    "--start",
    formatLsn(from),
    "--end",
    formatLsn(to),
  ];
  const dump = execFileSync(join(postgresBin(14), "pg_waldump"), range, { encoding: "utf8" });
  const expected = [...dump.matchAll(/^rmgr.*?tot\): +\d+\/ *(\d+),.*? lsn: (\S+),/gm)].map(([, size, lsn]) => ({
    start: parseLsn(lsn),
    size: Number(size),
  }));
  function scan(bytes: Buffer, cuts: number[] = []) {
    const scanner = new WalScanner(from, WAL_FILE, { checksCrc: true });
    const found: typeof expected = [];
    for (const [at, end] of [...cuts, bytes.length].entries())
      scanner.push(bytes.subarray(cuts[at - 1] ?? 0, end), ({ start, bytes }) =>
        found.push({ start, size: bytes.length }),
      );
    return found;
  }

  expect(expected.length).toBeGreaterThan(300);
  const cuts = fc.array(fc.nat(wal.length), { maxLength: 300, size: "max" }).map((all) => all.sort((a, b) => a - b));
  fc.assert(
    fc.property(cuts, (at) => void expect(scan(wal, at)).toEqual(expected)),
    { seed: 1, numRuns: 50 },
  );
  const withinPage = expected.filter(({ start, size }) => (start % 8192) + size <= 8192);
  fc.assert(
    fc.property(fc.constantFrom(...withinPage), fc.nat(), fc.nat(7), ({ start, size }, at, bit) => {
      const flipped = Buffer.from(wal);
      // A length that has grown only makes the scanner wait for more.
      flipped[start - from + 4 + (at % (size - 4))] ^= 1 << bit;
      expect(() => scan(flipped)).toThrow(WalDamaged);
    }),
    { seed: 1, numRuns: 100 },
  );
});
