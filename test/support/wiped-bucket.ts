import { afterAll, expect } from "vitest";
import { storageEnv } from "../../infra/stack/env-file.ts";
import { poll } from "../../infra/stack/poll.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { type Ledger, openLedger } from "./ledger.ts";
import { type LockedBucket, lockableBucket } from "./locked-bucket.ts";
import { keysOf } from "./operations.ts";
import { asConnection } from "./postgres-connection.ts";
import { shellIn } from "./shell.ts";
import { story } from "./story.ts";
import { PATIENTLY } from "./two-sites.ts";
import { startWorld, type World } from "./world.ts";

type Point = Awaited<ReturnType<Ledger["markSecond"]>>;

interface Scenario {
  family: "mysql" | "postgres";
  harm: "deleteEverything" | "overwriteEverything";
  /** With a window of so many seconds, an incremental follows, and the full backup leaves the window before the harm. */
  windowSeconds?: number;
  /** Also makes a clone from the bucket alone. */
  clones?: boolean;
}

/** Someone with the storage's key destroys all that a locked MinIO bucket lets them. */
export function survivesStolenKey({ family, harm, windowSeconds, clones }: Scenario) {
  const step = story(`${family} is restored to a second after ${harm}`);
  let world: World;
  let bucket: LockedBucket;
  let ledger: Ledger;
  let shell: ReturnType<typeof shellIn>;
  let point: Point;
  let url: string;
  const refloat = (line: string) => shell.json(`refloat ${line} -n ${world.namespace}`);
  const protection = async () => (await world.get(backupPolicyKind, "db")).status?.protection;
  const connect = async (name: string) =>
    family === "mysql" ? world.mysql(name) : asConnection(await world.postgres(name));
  const isLocked = async (key: string) => (await bucket.locksOf(key)).some((until) => until > Date.now());

  afterAll(async () => {
    await ledger?.stop();
    await world?.stop();
  });

  step("a policy's lock covers the backup and the log, and status shows its date", async () => {
    world = await startWorld();
    bucket = await lockableBucket(world.servers.s3, world.bucket);
    url = `s3://${world.bucket}`;
    shell = shellIn(world.home, { ...world.env, ...storageEnv(world.servers) });
    const { s3 } = world.storages;
    await world.create(backupPolicyKind, "db", {
      targetRef: { kind: family === "mysql" ? "PerconaXtraDBCluster" : "PostgresCluster", name: "db" },
      retention: { window: `${windowSeconds ?? 3600}s`, includeManual: true },
      lock: {},
      ...(family === "postgres" && { storages: { s3 }, archive: { intervalSeconds: 1 } }),
    });
    const pitr = { enabled: true, storageName: "s3", timeBetweenUploads: 1 };
    if (family === "postgres") await world.createPostgres("db");
    else await world.createMysql("db", { backup: { storages: { s3, azure: undefined }, pitr } });
    ledger = await openLedger(() => connect("db"));
    await ledger.add();
    await refloat("backup db");
    await expect.poll(protection, PATIENTLY).toMatchObject({
      reason: "Restorable",
      locks: [{ storage: "s3", lockedUntil: expect.any(String) }],
    });
  });

  if (windowSeconds) {
    step("the full backup leaves the window and is pruned, but for the parts that an incremental shares", async () => {
      const [full] = await keysOf(world.stores.s3, "db-").then((keys) => keys.filter(isManifest));
      await ledger.add();
      await refloat("backup db --incremental");
      const timeoutMs = 4000 * windowSeconds + 120_000;
      await poll("the full backup to go", async () => (await bucket.listed(full)).versions.length === 0, { timeoutMs });
      expect((await keysOf(world.stores.s3, "db-")).filter(isManifest)).toEqual([expect.stringContaining("-incr/")]);
      expect(await keysOf(world.stores.s3, full.replace("manifest.json", ""))).not.toEqual([]);
    });
  }

  step("uploads leave few versions of the head, and then every object is destroyed", async () => {
    await ledger.add();
    point = await ledger.markSecond();
    await ledger.add();
    const last = await ledger.markSecond();
    await ledger.add(1);
    await poll("the newest segment and manifest to be locked", async () => {
      const keys = await keysOf(world.stores.s3);
      const segments = keys.filter((key) => key.includes("/segments/"));
      const needed = [...keys.filter(isManifest), ...segments.slice(-3)];
      const isArchived = segments.some((key) => Number(/-(\d+)\.\w+\.zst$/.exec(key)?.[1]) >= last.at);
      return isArchived && (await Promise.all(needed.map(isLocked))).every(Boolean);
    });
    const heads = (await bucket.listed("timelines/")).versions.filter(({ Key }) => Key?.endsWith("/head.json"));
    expect(heads.length).toBeLessThan(windowSeconds ? 16 : 8);

    await bucket[harm]();
  });

  step("status raises the alarm", async () => {
    const displaced = expect.objectContaining({ type: "LockedBackupDisplaced" });
    await expect.poll(protection, PATIENTLY).toMatchObject({
      status: "False",
      problems: expect.arrayContaining([displaced]),
    });
  });

  step("from the bucket alone, the command line points to the versions, and they are intact", async () => {
    expect((await shell.run(`refloat list ${url}`)).stderr).toContain("Add --versions");
    const { items } = await shell.json(`refloat verify ${url} --versions`);
    expect(items.map(({ type, result }: Record<string, string>) => `${type} ${result}`)).toEqual([
      "backup Intact",
      "binlogs Intact",
    ]);
  });

  if (clones) {
    step("a clone from the bucket alone has exactly the rows of that second", async () => {
      await refloat(`clone ${url} bare --versions --to "${point.date}"`);
      expect(await ledger.read(() => connect("bare"))).toEqual(point.entries);
    });
  }

  step("a restore in place has them too, and a new backup follows", async () => {
    await refloat(`restore db --to "${point.date}" --yes`);
    await ledger.expectRewoundTo(point.entries);
    await refloat("backup db --full");
  });
}

const isManifest = (key: string) => key.endsWith("/manifest.json");
