import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { playBackupAndRestore } from "../../demo/backup-and-restore.ts";
import { playRescueTable } from "../../demo/rescue-table.ts";
import { createStage } from "../../demo/stage.ts";
import { playUpgrade } from "../../demo/upgrade.ts";
import { homeAt } from "../../stack/home.ts";
import { withStack } from "../../stack/stack.ts";
import { stopSignal } from "./stop-signal.ts";

export async function demo(): Promise<void> {
  const signal = stopSignal();
  const started = Date.now();
  const say = (line: string): void =>
    console.log(`${((Date.now() - started) / 1000).toFixed(1).padStart(6)}s  ${line}`);
  const home = homeAt(mkdtempSync(join(tmpdir(), "refloat-demo-")));
  // The demo needs every kind served in its own namespace, whatever this shell says.
  delete process.env.WATCH_NAMESPACE;
  delete process.env.REFLOAT_DISABLED_KINDS;
  try {
    await withStack({ home, say, signal }, async (stack) => {
      const stage = createStage(stack, say, signal);
      await playBackupAndRestore(stage);
      await playRescueTable(stage);
      await playUpgrade(stage);
    });
  } catch (error) {
    if (!signal.aborted) {
      console.error(`The demo failed. Its logs and data are kept in ${home.root}`);
      throw error;
    }
  }
  rmSync(home.root, { recursive: true, force: true });
  signal.throwIfAborted();
  say("Done: every comparison matched. `npm start` gives you the same stack to keep.");
}
