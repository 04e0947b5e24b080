import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { RouteReader } from "../../shared/database/history/route-reader.ts";
import { pointOf } from "../../shared/database/operations/backups.ts";
import { GtidSet } from "../../shared/recovery/gtid-set.ts";
import { Archives } from "../../shared/repository/archives.ts";
import { readCatalog } from "../../shared/repository/catalog.ts";
import { listSegments, openSegment, type Segment, writeSegment } from "../../shared/repository/segment.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcRestoreKind } from "../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { openStore } from "../../shared/storage/open-store.ts";
import { Compactor } from "../../workers/agent/archive/compact.ts";
import { binlogMerging } from "../../workers/agent/engines/mysql/binlog/merge-binlogs.ts";
import { runningAgents } from "../support/agents.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { keysOf, operationsOn } from "../support/operations.ts";
import { programs } from "../support/programs.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

type Mark = Awaited<ReturnType<Ledger["markSecond"]>>;
const DAY_MS = 86_400_000;
let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let expired: Awaited<ReturnType<typeof operations.backUp>>;
let base: typeof expired;
let timeline: string;
let oldest: Mark;
let middle: Mark;
/** A copy of the archive's last segments, which pruning leaves alone. */
let original: ObjectStore;
let sources: Segment[];

const setRetention = (retention: object) => world.patch(backupPolicyKind, "db", { spec: { retention } });
const segmentsIn = (store: ObjectStore, id = timeline) => listSegments(store, id);

function compactorOn(store: ObjectStore, warnings: string[] = []) {
  const compactor = new Compactor(
    store,
    timeline,
    new AbortController().signal,
    (text) => warnings.push(text),
    binlogMerging,
  );
  const round = () => compactor.round(Date.now() + 2 * DAY_MS);
  return {
    round,
    async finish() {
      while (await round());
    },
  };
}

/** Commits until the archiver has stored this many more segments. */
async function addSegments(count: number, id = timeline) {
  const goal = (await segmentsIn(world.stores.s3, id)).length + count;
  await poll("more segments", async () => {
    await ledger.add(2);
    return (await segmentsIn(world.stores.s3, id)).length >= goal;
  });
}

beforeAll(async () => {
  world = await startWorld();
  const targetRef = { kind: pxcClusterKind.kind, name: "db" };
  await world.create(backupPolicyKind, "db", { targetRef, retention: { compact: false } });
  await world.createMysql("db", { backup: { pitr: { enabled: true, storageName: "s3", timeBetweenUploads: 0.3 } } });
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  expired = await operations.backUp("s3");
  timeline = pointOf(await world.get(pxcBackupKind, expired.name))?.timeline ?? "";
  await addSegments(3);
  base = await operations.backUp("azure");
  await addSegments(2);
  oldest = await ledger.markSecond();
  await ledger.sql("FLUSH BINARY LOGS");
  await addSegments(3);
  middle = await ledger.markSecond();
  await addSegments(3);
  const claimDir = mkdtempSync(join(world.home, "original-"));
  original = await openStore({ type: "filesystem", claimName: "copy", prefix: "" }, world.readSecret, { claimDir });
  sources = (await segmentsIn(world.stores.s3)).slice(-11);
  for (const { key } of sources) await original.put(key, await world.stores.s3.get(key));
});

afterAll(() => world?.stop());

describe("a copy of real segments from two binlog files", () => {
  let expected: string;

  /** Each source is stored as the archiver would with these keys. Their times are made one day's. */
  async function copy({ encrypted = false } = {}) {
    const key = randomBytes(32).toString("hex");
    const encryption = encrypted ? { current: { secretName: "keys", secretKey: "a" }, others: [] } : undefined;
    const claimDir = mkdtempSync(join(world.home, "copy-"));
    const storage = { type: "filesystem", claimName: "copy", prefix: "", encryption } as const;
    const store = await openStore(storage, async () => key, { claimDir });
    for (const source of sources) await restamp(original, store, source, 0);
    return store;
  }

  /** A digest of what a restore would replay. `meanwhile` runs after its first transactions. */
  async function replayed(store: ObjectStore, meanwhile?: () => Promise<void>) {
    const from = (await openSegment(original, sources[0] as Segment)).header.before;
    const range = {
      timeline: (await readCatalog(store, [timeline])).get(timeline) as never,
      from,
      skipped: GtidSet.EMPTY,
    };
    const reader = new RouteReader(new Archives([store]), { type: "latest" }, { crossGaps: false });
    const hash = createHash("sha256");
    let format: Buffer | undefined;
    let interruption = meanwhile;
    for await (const pieces of reader.read([range])) {
      for (const piece of pieces) {
        if (piece.kind === "format") format = piece.event;
        if (piece.kind === "begin") hash.update(format as Buffer);
        if (piece.kind === "bytes") hash.update(piece.bytes);
      }
      await interruption?.();
      interruption = undefined;
    }
    return `${reader.position} ${hash.digest("hex")}`;
  }

  async function damage(store: ObjectStore, { key }: Segment) {
    const bytes = await store.get(key);
    bytes.writeUInt8(bytes.readUInt8(bytes.length - 20) ^ 1, bytes.length - 20);
    await store.put(key, bytes);
  }

  beforeAll(async () => {
    expected = await replayed(await copy());
  });

  test("merges into one that stock tools read, while a reader that is under way goes on exactly", async () => {
    const store = await copy();
    expect(await replayed(store, compactorOn(store).finish)).toBe(expected);

    const [merged, ...others] = await segmentsIn(store);
    expect(others).toEqual([]);
    const input = execFileSync(join(programs.toolsBin, "zstd"), ["-dc"], { input: await store.get(merged?.key ?? "") });
    const args = ["--no-defaults", "--verify-binlog-checksum", "-"];
    const text = execFileSync(join(programs.mysqlBin, "mysqlbinlog"), args, { input }).toString();
    expect(text.match(/Start: binlog v 4/g)?.length).toBeGreaterThan(1);
    expect(text.match(/GTID_NEXT= '[0-9a-f]{8}-/g)).toHaveLength((merged?.to ?? 0) - (merged?.from ?? 0));
  });

  test("encrypted, loses nothing however often compaction is killed at a write or a delete", async () => {
    const store = await copy({ encrypted: true });
    // Each process dies just after it has changed one object.
    const dying = new Proxy(store, {
      get(_, name: keyof ObjectStore) {
        const die = () => Promise.reject(new Error("killed"));
        if (name === "put") return (...args: Parameters<ObjectStore["put"]>) => store.put(...args).then(die);
        if (name === "delete")
          return (keys: string[]) => store.delete(keys.slice(keys.length >> 1).slice(0, 1)).then(die);
        return typeof store[name] === "function" ? store[name].bind(store) : store[name];
      },
    });
    let deaths = 0;
    while (
      await compactorOn(dying)
        .round()
        .catch((error) => error.message === "killed" && ++deaths)
    )
      expect(await replayed(store)).toBe(expected);

    expect(deaths).toBe(1 + sources.length);
    const left = await Promise.all((await segmentsIn(store)).map((segment) => openSegment(store, segment)));
    expect(left.map(({ header }) => Boolean(header.encryption))).toEqual([true]);
  });

  test("keeps the sources of a merged segment that reads back damaged, and withdraws it", async () => {
    const store = await copy();
    const before = await keysOf(store);
    const warnings: string[] = [];
    const compactor = compactorOn(store, warnings);
    await compactor.round();
    await damage(store, (await segmentsIn(store)).find(({ key }) => !before.includes(key)) as Segment);
    await compactor.finish();

    expect(await keysOf(store)).toEqual(before);
    expect(warnings).toEqual([expect.stringContaining("is damaged")]);
  });

  test("merges around a damaged source, and takes overlapping transactions once", async () => {
    const store = await copy();
    const all = await segmentsIn(store);
    await damage(store, all[5] as Segment);
    await compactorOn(store).finish();
    const [head, middleOne, tail] = await segmentsIn(store);
    expect([head?.to, middleOne?.key, tail?.from]).toEqual([all[4]?.to, all[5]?.key, all[6]?.from]);

    const overlapping = await copy();

    for (const run of [all.slice(0, 3), all.slice(2, 5)])
      await binlogMerging.merge(overlapping, timeline, run, new AbortController().signal);
    await compactorOn(overlapping).finish();
    await binlogMerging.merge(overlapping, timeline, await segmentsIn(overlapping), new AbortController().signal);
    await compactorOn(overlapping).finish();
    expect(await segmentsIn(overlapping)).toHaveLength(1);
    expect(await replayed(overlapping)).toBe(expected);
  });
});

/** Stores a segment again, as if its last commit had been at `time`. */
async function restamp(from: ObjectStore, to: ObjectStore, segment: Segment, time: number) {
  const { header, bytes } = await openSegment(from, segment);
  await writeSegment(to, { ...header, lastCommitAt: new Date(time).toISOString() }, { size: 0, bytes: bytes() });
}

const step = story("pruning and compaction leave every second of the window restorable");

step("after pruning, the oldest second of the window restores exactly", async () => {
  const newest = await operations.backUp("s3");
  await ledger.add();
  const before = await segmentsIn(world.stores.s3);
  const seconds = Math.ceil((Date.now() - oldest.at) / 1000);
  await setRetention({ window: `${seconds}s`, includeManual: true });
  await poll("pruning", async () => (await world.kube.get(pxcBackupKind, world.id(expired.name))) === undefined);
  const floor = GtidSet.parse(pointOf(await world.get(pxcBackupKind, base.name))?.position ?? "").size;
  await poll("old binlogs to go", async () => ((await segmentsIn(world.stores.s3))[0]?.to ?? 0) > floor);
  // The window slides on, and would soon need its base no longer.
  await setRetention({ window: null, keep: 2 });

  expect(before[0]?.to).toBeLessThanOrEqual(floor);
  expect(await keysOf(world.stores.s3, `${expired.folder}/`)).toEqual([]);
  expect(await keysOf(world.stores.s3, `${newest.folder}/`)).toContain(`${newest.folder}/manifest.json`);
  await operations.restore({ backupName: base.name, pitr: { type: "date", date: oldest.date } });
  await ledger.expectRewoundTo(oldest.entries);
});

step(
  "a restore whose segments are all merged under it is exact at its first attempt, and holds its backup",
  async () => {
    const name = await operations.startRestore({ backupName: base.name, pitr: { type: "date", date: middle.date } });
    await world.waitFor(pxcRestoreKind, name, ({ status }) =>
      /Downloading|private server/.test(status?.comments ?? ""),
    );
    const agents = runningAgents(world.home, "stageRestore");
    const planned = await segmentsIn(world.stores.s3);
    for (const { pid } of agents) process.kill(pid, "SIGSTOP");
    try {
      await compactorOn(world.stores.s3).finish();
      await world.patch(pxcBackupKind, base.name, { metadata: { finalizers: ["delete-s3-backup"] } });
      await world.kube.delete(pxcBackupKind, world.id(base.name));
      await world.waitFor(pxcBackupKind, base.name, ({ status }) => status?.error?.includes(`${name} reads it`));
      expect(await operations.refused({ backupName: base.name })).toContain("is being deleted");
    } finally {
      for (const { pid } of agents) process.kill(pid, "SIGCONT");
    }
    expect(agents).toHaveLength(1);
    expect((await segmentsIn(world.stores.s3)).length).toBeLessThan(planned.length - 3);

    await operations.restoreEnded(name);
    await ledger.expectRewoundTo(middle.entries);
    expect((await world.events(pxcRestoreKind, name)).map(({ reason }) => reason)).not.toContain("Retrying");
    await poll("the backup's data to go", async () => (await keysOf(world.stores.azure)).length === 0);
  },
);

step("the archiver compacts its timeline by itself, and goes on archiving", async () => {
  const store = world.stores.s3;
  const [[live]] = await ledger.sql("SELECT @@server_uuid");
  await addSegments(5, live);
  const aged = (await segmentsIn(store, live)).slice(0, 5);
  for (const segment of aged) await restamp(store, store, segment, 0);
  await store.delete(aged.map(({ key }) => key));

  await setRetention({ compact: null });

  const merged = { from: aged[0]?.from, to: aged[4]?.to };
  await poll(
    "one segment in their place",
    async () => {
      const left = (await segmentsIn(store, live)).filter(({ from }) => from < (merged.to ?? 0));
      return left.length === 1 && left[0]?.from === merged.from;
    },
    { timeoutMs: 180_000 },
  );
  await addSegments(1, live);
});
