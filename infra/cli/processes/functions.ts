import { serveFunctions } from "../../../functions/serve.ts";
import { connectKube } from "../../../shared/kube/connect.ts";
import { createLog } from "../../../shared/log.ts";
import { readSettings } from "../../../shared/settings.ts";
import { platformSources } from "../../connect/choose-platform.ts";
import { chooseTaskLogs } from "../../connect/choose-task-logs.ts";
import { runUntilStopped } from "./stop-signal.ts";

export async function functions(): Promise<void> {
  const settings = readSettings(process.env);
  const log = createLog(settings, "functions");
  const kube = connectKube();
  await runUntilStopped(() =>
    serveFunctions({
      settings,
      log,
      kube,
      taskLogs: chooseTaskLogs(settings, kube),
      sources: platformSources(settings),
    }),
  );
}
