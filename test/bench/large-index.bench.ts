import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readManifest } from "../../shared/repository/manifest.ts";
import { isIncremental } from "../../shared/repository/manifest-schema.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { figure, publish } from "./figures.ts";
import { agentBackup, startVerify } from "./transfer/agent.ts";
import { makeUpBackup, playParts } from "./transfer/made-up-backup.ts";
import { initialiseMariadb, type Mariadb, startMariadb } from "./transfer/mariadb.ts";
import { type Place, placeAt } from "./transfer/places.ts";
import { fillFirstTable } from "./transfer/shop.ts";
import { timed } from "./transfer/timing.ts";

/** Of 1 GiB each. */
const FILES = Math.ceil((Number(process.env.REFLOAT_BENCH_TB ?? 10) * 1e12) / 2 ** 30);
const LARGE = "large";

let sandbox: Sandbox;
let server: Mariadb;
let proxy: Awaited<ReturnType<typeof playParts>>;
let place: Place;

beforeAll(async () => {
  sandbox = await startSandbox();
  proxy = await playParts(sandbox.servers.s3.endpointUrl, LARGE, await makeUpBackup(sandbox.stores.s3, LARGE, FILES));
  place = placeAt("s3", sandbox.servers, sandbox.bucket, proxy.endpointUrl);
  await initialiseMariadb(join(sandbox.home, "data"));
  server = await startMariadb(join(sandbox.home, "data"));
  await fillFirstTable(server);
}, 1_800_000);

afterAll(async () => {
  proxy?.close();
  await server?.kill();
  await sandbox?.stop();
});

test("an incremental on it, which lists every part and reads the whole index", async () => {
  let peak = 0;
  const seconds = await timed(async () => {
    peak = await agentBackup(server, place, "next", LARGE);
  });
  expect(isIncremental(await readManifest(sandbox.stores.s3, "next"))).toBe(true);
  publish([
    figure("Large backup, its manifest", (await sandbox.stores.s3.get(`${LARGE}/manifest.json`)).length / 1024, "KiB"),
    figure("Large backup, an incremental's time to begin", seconds, "s"),
    figure("Large backup, an incremental's memory", peak, "MiB", 300),
  ]);
});

test("its first 20 GiB, read", async () => {
  const verify = startVerify(place, LARGE, join(sandbox.home, "none"));
  publish([figure("Large backup, memory to read it", await verify.peakUntil(/: 2\d(\.\d)? GiB of/), "MiB", 300)]);
});
