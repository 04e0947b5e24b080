import { Refusal } from "../../../../../shared/errors.ts";
import { PREVIEW_USER } from "../../../../../shared/resources/operations/preview.ts";
import type { Engine } from "../../engine.ts";
import { withoutValues } from "../drill/run-drill.ts";
import { withScratchCopy } from "../restore/scratch-copy.ts";
import { lockDown } from "./lock-down.ts";

const RUNNING = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER = ? AND COMMAND <> 'Sleep'";

export const withReadOnlyCopy: Engine["withReadOnlyCopy"] = async (source, ends, task, use) => {
  try {
    await withScratchCopy(source, { binlog: false, ends }, task, async (scratch) => {
      const { session, socket, program } = scratch.server;
      await lockDown(scratch.server);
      const isBusy = async (): Promise<boolean> => (await session.value(RUNNING, [PREVIEW_USER])) !== "0";
      await use({ socket, ended: program.ended, isBusy }, scratch);
      // The private server drops its own account before it shuts down.
      await session.query("SET GLOBAL read_only = OFF");
    });
  } catch (error) {
    if (!(error instanceof Refusal && error.reason === "ReplayFailed")) throw error;
    throw new Refusal(error.reason, withoutValues(error.message));
  }
};
