import { join } from "node:path";
import { afterAll, beforeAll, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { discardBackup } from "../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../shared/repository/deletion/proof.ts";
import { readManifest } from "../../shared/repository/manifest.ts";
import { sizesOfParts } from "../../shared/repository/manifest-schema.ts";
import { readHead } from "../../shared/repository/timeline.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { compare, figure, median, publish, sideBySide } from "./figures.ts";
import { agentBackup, agentRestore, startArchiver } from "./transfer/agent.ts";
import { type Load, startLoad } from "./transfer/load.ts";
import { initialiseMariadb, type Mariadb, startMariadb } from "./transfer/mariadb.ts";
import { pipelineBackup, pipelineRestore } from "./transfer/pipelines.ts";
import { behindSlowLink, type Place, placeAt, type StorageType } from "./transfer/places.ts";
import { checksums, fillFirstTable, fillOtherTables } from "./transfer/shop.ts";
import { timed, timeRestore } from "./transfer/timing.ts";

const MEBIBYTE = 1024 ** 2;
const MEMORY_LIMIT_MIB = 256;
/** How much more memory still counts as flat. */
const FLAT = 1.25;
const CAP = 25e6;
const [OURS, THEIRS] = ["refloat", "pipeline.xbstream.zst"];
const NAMES = { s3: "S3", azure: "Azure" };

let sandbox: Sandbox;
let server: Mariadb;
let original: unknown;
const peaksAtATenth = { backup: 0, restore: 0 };
const peaks = { backup: [] as number[], restore: [] as number[] };

const placeOf = (type: StorageType, endpointUrl = sandbox.servers[type].endpointUrl) =>
  placeAt(type, sandbox.servers, sandbox.bucket, endpointUrl);

async function backUp(place: Place) {
  await discardBackup(sandbox.stores[place.type], OURS, DeletionProof.worthless(false));
  return timed(async () => peaks.backup.push(await agentBackup(server, place, OURS)));
}

const restore = (start: (dataDir: string) => Promise<Mariadb>, compareRows: boolean) =>
  timeRestore(join(sandbox.home, "restored"), start, { rows: compareRows && original });

const byAgent = (place: Place) => async (dataDir: string) => {
  const restored = await agentRestore(place, OURS, dataDir);
  peaks.restore.push(restored.peak);
  return restored.server;
};

beforeAll(async () => {
  sandbox = await startSandbox();
  await initialiseMariadb(join(sandbox.home, "data"));
  server = await startMariadb(join(sandbox.home, "data"), ["innodb_buffer_pool_size=512M"]);
  await fillFirstTable(server);
  await backUp(placeOf("s3"));
  await restore(byAgent(placeOf("s3")), false);
  Object.assign(peaksAtATenth, { backup: peaks.backup.pop(), restore: peaks.restore.pop() });
  await fillOtherTables(server);
  original = await checksums(server);
});

afterAll(async () => {
  await server?.kill();
  await sandbox?.stop();
});

async function compareWithPipelines(place: Place, where: string, atMost: number) {
  const backups = await compare({
    name: `Backup to ${where}`,
    unit: "s",
    atMost,
    baseline: async () => {
      await sandbox.stores[place.type].delete([THEIRS]);
      return timed(() => pipelineBackup(server, place, THEIRS));
    },
    refloat: () => backUp(place),
  });
  publish(backups);
  const flushed = { baseline: [] as number[], refloat: [] as number[] };
  const noting = async (side: keyof typeof flushed, restoring: ReturnType<typeof restore>) => {
    const times = await restoring;
    flushed[side].push(times.flushed);
    return times.seconds;
  };
  const restores = await compare({
    name: `Restore from ${where}`,
    unit: "s",
    baseline: () =>
      noting(
        "baseline",
        restore((dataDir) => pipelineRestore(place, THEIRS, dataDir), false),
      ),
    refloat: (round) => noting("refloat", restore(byAgent(place), round === 0)),
  });
  publish([...restores, ...sideBySide(`Restore from ${where}, until on disk`, "s", flushed, atMost)]);
}

test.each(["s3", "azure"] as const)("backup and restore on %s", (type) =>
  compareWithPipelines(placeOf(type), NAMES[type], 1),
);

test.each(["s3", "azure"] as const)("backup and restore on %s over a slow link", async (type) => {
  const link = await behindSlowLink(sandbox.servers[type].endpointUrl);
  await compareWithPipelines(placeOf(type, link.endpointUrl), `${NAMES[type]}, slow link`, 0.5).finally(link.close);
});

test("the agent's memory in those runs", async () => {
  const { rawBytes, storedBytes } = sizesOfParts(await readManifest(sandbox.stores.s3, OURS));
  publish([figure("Data", rawBytes / MEBIBYTE, "MiB"), figure("Data, as stored", storedBytes / MEBIBYTE, "MiB")]);
  for (const work of ["backup", "restore"] as const) {
    // The first three runs are on the storage that the tenth went to.
    const growth = median(peaks[work].slice(0, 3)) / peaksAtATenth[work];
    publish([
      figure(`Agent's memory in a ${work}, highest`, Math.max(...peaks[work]), "MiB", MEMORY_LIMIT_MIB),
      figure(`Agent's memory in a ${work}, at ten times the data`, growth, "×", FLAT),
    ]);
  }
});

test("what a loaded database loses", async () => {
  const place = placeOf("s3");
  const capped = { ...place, storage: { ...place.storage, bytesPerSecond: CAP } };
  const { timeline } = await readManifest(sandbox.stores.s3, OURS);
  const load = await startLoad(server);
  const duringBackup = async (to: Place) => {
    await discardBackup(sandbox.stores.s3, OURS, DeletionProof.worthless(false));
    return load.during(() => agentBackup(server, to, OURS));
  };
  const cases: Record<string, () => ReturnType<Load["during"]>> = {
    alone: () => load.for(8),
    "with the archiver": async () => {
      const archiver = startArchiver(server, place);
      await poll("the archiver to catch up", async () => {
        const head = await readHead(sandbox.stores.s3, timeline);
        return Date.now() - Date.parse(head?.completeUntil ?? "") < 4000;
      });
      const result = await load.for(8);
      archiver.stop();
      await archiver.ended;
      return result;
    },
    "during the pipeline's backup": () => load.during(() => pipelineBackup(server, place, THEIRS)),
    "during a backup": () => duringBackup(place),
    "during a backup capped at 25 MB/s": () => duringBackup(capped),
  };
  try {
    await load.for(3);
    for (const [name, measure] of Object.entries(cases)) {
      const { perSecond, p99, longest, seconds } = await measure();
      publish([
        figure(`Load ${name}, commits`, perSecond, "/s"),
        figure(`Load ${name}, p99`, p99, "ms"),
        figure(`Load ${name}, longest`, longest, "ms"),
        figure(`Load ${name}, measured for`, seconds, "s"),
      ]);
    }
  } finally {
    await load.stop();
  }
});
