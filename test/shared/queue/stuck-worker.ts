// A process that takes a key and, unless it is named `quick`, never ends its run.
import { runUntilStopped } from "../../../infra/cli/processes/stop-signal.ts";
import { createLog } from "../../../shared/log.ts";
import { Consumer } from "../../../shared/queue/consumer.ts";
import { openQueues } from "../../../shared/queue/queues.ts";
import { readSettings } from "../../../shared/settings.ts";

const settings = readSettings(process.env);
const log = createLog(settings, "worker");
const queues = await openQueues(settings, log);
const consumer = new Consumer(
  queues,
  "backup",
  async ({ name }) => {
    console.log(name);
    return name === "quick" ? {} : new Promise(() => {});
  },
  log,
);
await runUntilStopped(async () => ({
  async stop() {
    await consumer.stop();
    await queues.close();
  },
}));
