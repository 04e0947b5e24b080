import { rmSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import { restoreKind } from "../../../shared/resources/operations/restore.ts";
import { openLedger } from "../../support/ledger.ts";
import { startClusterWorld } from "./cluster-world.ts";
import { connectPod, createMysqlSet, queryPod, type SetShape } from "./mysql-sets.ts";
import { userShell } from "./user-shell.ts";

export type ProtectedSet = Awaited<ReturnType<typeof startSet>>;

/** A namespace with a StatefulSet `db` that nothing protects yet, a ledger in it, and a user's shell. They go with the test. */
export async function startSet(shape: SetShape, values: object = {}) {
  const [world, shell] = [await startClusterWorld(values), await userShell()];
  onTestFinished(() => world.stop().finally(() => rmSync(shell.home, { recursive: true })), 600_000);
  const pods = await createMysqlSet(world, "db", shape);
  const state = { primary: "db-0" };
  const ledger = await openLedger(() => connectPod(world, state.primary, "db"));
  onTestFinished(() => ledger.stop());
  const line = (words: string) => `refloat ${words} -n ${world.namespace}`;
  const protection = async () => (await shell.json(line("status db"))).items[0].protection;
  return {
    world,
    shell,
    pods,
    ledger,
    state,
    line,
    protection,
    refloat: (words: string) => shell.json(line(words)),
    query: (pod: string, sql: string) => queryPod(world, pod, "db", sql),
    protect: (more = "") => shell.run(line(`protect statefulset/db --storage s3://${world.namespace}/shop ${more}`)),
    protectionBecomes: (wanted: object) => expect.poll(protection, PATIENTLY).toMatchObject(wanted),
    /** Waits until a pod has the same ledger as the primary. */
    async expectReplicated(pod: string) {
      await expect.poll(() => ledger.read(() => connectPod(world, pod, "db")), PATIENTLY).toEqual(await ledger.read());
    },
    /** Waits until the archive holds every commit so far. */
    async archived() {
      const now = Math.floor(Date.now() / 1000) * 1000 + 1000;
      await expect
        .poll(async () => Date.parse((await protection()).restorableUntil), PATIENTLY)
        .toBeGreaterThanOrEqual(now);
    },
    /** Waits until a restore is in one of these steps, or has ended. */
    inStep: (name: string, ...steps: string[]) =>
      world.waitFor(`step ${steps}`, async () => {
        const restore = await world.kube.get(restoreKind, world.id(name));
        return restore && (hasEnded(restore) || steps.includes(readProgress(restore)?.step ?? ""));
      }),
  };
}

export const PATIENTLY = { timeout: 150_000, interval: 1000 };
