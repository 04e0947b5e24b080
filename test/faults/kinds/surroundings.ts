import { randomBytes } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { secretKind } from "../../../shared/resources/core.ts";
import { ENGINES } from "../engines/all.ts";
import { DATABASE } from "../rig/site.ts";
import { ALWAYS, type Fault, type Scene, signal } from "./fault.ts";

const MIB = 1024 ** 2;
const SKEWS_SECONDS = [-7200, -600, -30, 30, 600, 7200];

export const GAP = /archive has a gap/;

async function skew({ operation, dice, hit }: Scene, file: string) {
  const seconds = dice.pick(SKEWS_SECONDS);
  writeFileSync(file, String(seconds * 1000));
  hit(`by ${seconds} s`);
  await operation.last(dice.between(3000, 12_000));
  rmSync(file);
}

/** With the archiver held up, makes the server forget commits that it has acknowledged. */
async function purgeBinlogs({ site, operation, writers, database, hit }: Scene) {
  const [archiver] = site.agents("archiveBinlogs");
  const connection = archiver && (await database?.connect().catch(() => undefined));
  if (!archiver || !connection || !database) return false;
  try {
    signal(archiver.pid, "SIGSTOP");
    const before = writers.commits.length;
    await operation.find(() => writers.commits.slice(before).filter(({ acknowledged }) => acknowledged).length > 1);
    database.noteGap();
    await database.engine.purge(connection, () => operation.isOver);
    hit();
    return true;
  } catch {
    // The database went down meanwhile.
    return false;
  } finally {
    connection.destroy();
    signal(archiver.pid, "SIGKILL");
  }
}

export const SURROUNDINGS: Fault[] = [
  {
    name: "disk-full",
    during: {
      backup: ["check", "copy", "copy"],
      restore: ["check", "stage", "stage", "stop", "swap", "start"],
      upgrade: ["rehearse", "snapshot", "stop", "upgrade", "start"],
    },
    weight: 3,
    causes:
      /no space left|volume (is full|filled up|has .* even without)|about to fill up|are free|is free|disk is full/i,
    async strike({ site, operation, dice, hit }) {
      // With the most, a restore fits only in place of the old data.
      const spare = dice.pick([0, 0, 20, 60, operation.name === "restore" ? 250 : 100]);
      if (!(await operation.find(() => site.disk.shrink(spare * MIB).catch(() => undefined)))) return;
      hit(`but for ${spare} MiB`);
      await operation.last(dice.between(3000, 10_000));
      await site.disk.enlarge();
    },
  },
  {
    name: "binlogs-purged",
    during: { backup: ["check", "copy"], restore: ["check", "check", "stage"] },
    weight: 2,
    strike: async (scene) => void (await scene.operation.find(() => purgeBinlogs(scene))),
  },
  {
    name: "credentials-rotated",
    during: ALWAYS,
    weight: 3,
    async strike({ site, hit }) {
      await site.rotateCredentials();
      hit();
    },
  },
  {
    name: "password-rotated",
    during: { backup: [], restore: [] },
    weight: 1,
    async strike({ rig: { kube }, site, hit }) {
      const engine = ENGINES[site.engine];
      const cluster = await kube.get(engine.clusterKind, site.id(DATABASE));
      if (!cluster) throw new Error("The cluster is gone.");
      const { secretName, key } = engine.password(cluster);
      const stringData = { [key]: randomBytes(12).toString("hex") };
      await kube.patch(secretKind, site.id(secretName), { stringData });
      hit();
    },
  },
  {
    name: "worker-clock-skewed",
    during: ALWAYS,
    weight: 1,
    isShared: true,
    strike: (scene) => scene.rig.inTurn("clock", () => skew(scene, scene.rig.clockFile)),
  },
  {
    name: "archiver-clock-skewed",
    during: { backup: [], restore: ["check", "stage"], verify: [], prune: [] },
    weight: 2,
    strike: (scene) => skew(scene, `${scene.site.volume}.clock`),
  },
];
