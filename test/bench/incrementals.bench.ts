import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readManifest } from "../../shared/repository/manifest.ts";
import { isIncremental, sizesOfParts } from "../../shared/repository/manifest-schema.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { compare, figure, median, publish } from "./figures.ts";
import { agentBackup, agentRestore } from "./transfer/agent.ts";
import { initialiseMariadb, type Mariadb, startMariadb } from "./transfer/mariadb.ts";
import { pipelineBackup, pipelineRestore } from "./transfer/pipelines.ts";
import { behindSlowLink, type Place, placeAt } from "./transfer/places.ts";
import { checksums, fillFirstTable, fillOtherTables, scatterChanges } from "./transfer/shop.ts";
import { timed, timeRestore } from "./transfer/timing.ts";

const THEIRS = "pipeline.xbstream.zst";
const INCREMENTALS = 30;

let sandbox: Sandbox;
let server: Mariadb;
let near: Place;
/** The full backup is number 0. */
let newest = 0;
let rowsOfFull: unknown;
const peaks: number[] = [];

const folderOf = (number: number) => `backup-${number}`;
const folder = (name: string) => join(sandbox.home, name);
const sizesOf = async (number: number) => sizesOfParts(await readManifest(sandbox.stores.s3, folderOf(number)));

async function nextIncremental() {
  await scatterChanges(server, ++newest);
  const seconds = await timed(async () =>
    peaks.push(await agentBackup(server, near, folderOf(newest), folderOf(newest - 1))),
  );
  expect(isIncremental(await readManifest(sandbox.stores.s3, folderOf(newest)))).toBe(true);
  return seconds;
}

async function restore(place: Place, number: number, name: string, options: Parameters<typeof timeRestore>[2] = {}) {
  const start = async (dataDir: string) => {
    const restored = await agentRestore(place, folderOf(number), dataDir);
    peaks.push(restored.peak);
    return restored.server;
  };
  return (await timeRestore(folder(name), start, options)).flushed;
}

beforeAll(async () => {
  sandbox = await startSandbox();
  near = placeAt("s3", sandbox.servers, sandbox.bucket, sandbox.servers.s3.endpointUrl);
  await initialiseMariadb(folder("data"));
  server = await startMariadb(folder("data"), ["innodb_buffer_pool_size=512M"]);
  await fillFirstTable(server);
  await fillOtherTables(server);
  rowsOfFull = await checksums(server);
  await agentBackup(server, near, folderOf(0));
});

afterAll(async () => {
  await server?.kill();
  await sandbox?.stop();
});

test("an incremental", async () => {
  const baseline = async () => {
    await sandbox.stores.s3.delete([THEIRS]);
    return timed(() => pipelineBackup(server, near, THEIRS));
  };
  publish(await compare({ name: "Incremental backup", unit: "s", atMost: 0.6, baseline, refloat: nextIncremental }));
  const [full, ...later] = await Promise.all([0, 1, 2, 3].map(sizesOf));
  const { packs = [], rawBytes = 1 } = await readManifest(sandbox.stores.s3, folderOf(1));
  publish([
    figure("Incremental backup, pages changed", (100 * packs[0].rawBytes) / rawBytes, "%"),
    figure(
      "Incremental backup, bytes of a full one",
      (100 * median(later.map((one) => one.storedBytes))) / full.storedBytes,
      "%",
      5,
    ),
  ]);
});

test.each([
  ["", 0.8],
  [", slow link", 0.25],
])("a restore over the live database%s", async (where, atMost) => {
  const link = where ? await behindSlowLink(sandbox.servers.s3.endpointUrl) : undefined;
  const place = link ? placeAt("s3", sandbox.servers, sandbox.bucket, link.endpointUrl) : near;
  const figures = await compare({
    name: `Restore over the live database${where}`,
    unit: "s",
    atMost,
    baseline: async () =>
      (await timeRestore(folder("theirs"), (dataDir) => pipelineRestore(place, THEIRS, dataDir))).flushed,
    // The live files are one round of changes ahead of the full backup, so the pages to fetch lie all over its parts.
    async refloat(round) {
      await restore(near, 1, "live", { keep: true });
      return restore(place, 0, "live", { keep: true, rows: round === 0 && rowsOfFull });
    },
  }).finally(link?.close);
  publish(figures);
});

test(`a restore after ${INCREMENTALS} incrementals`, async () => {
  while (newest < INCREMENTALS) await nextIncremental();
  const rows = await checksums(server);
  publish([
    ...(await compare({
      name: `Restore after ${INCREMENTALS} incrementals`,
      unit: "s",
      atMost: 1.3,
      baseline: () => restore(near, 0, "empty"),
      refloat: (round) => restore(near, newest, "empty", { rows: round === 0 && rows }),
    })),
    figure("Agent's memory with incrementals, highest", Math.max(...peaks), "MiB", 300),
  ]);
});
