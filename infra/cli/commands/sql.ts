import { connectKube } from "../../../shared/kube/connect.ts";
import { readSettings } from "../../../shared/settings.ts";
import { choosePlatform } from "../../connect/choose-platform.ts";
import { findLogin, requireDatabase } from "../../connect/database-login.ts";
import type { PreviewOptions } from "../preview/preview.ts";
import { badUsage } from "../program/exit-codes.ts";
import { clientFor, runClient } from "./sql-client.ts";

const FOR_A_COPY = ["timeline", "idle", "context", "kubeconfig"] as const;

export async function sql(name: string, options: PreviewOptions): Promise<void> {
  const isCopy = (options.at ?? options.point ?? options.backup ?? options.upgrade) !== undefined;
  process.exitCode = await (isCopy ? (await import("../preview/preview.ts")).preview : onLiveDatabase)(name, options);
}

async function onLiveDatabase(name: string, options: PreviewOptions): Promise<number> {
  // Whoever gives one of these expects a read-only copy, and must not become the live database's administrator.
  const stray = FOR_A_COPY.find((flag) => options[flag] !== undefined);
  if (stray) throw badUsage(`--${stray} is for a read-only copy. Add --at POINT, or leave it out.`);
  const kube = connectKube();
  const { hosts } = choosePlatform(readSettings(process.env), kube, process.env);
  const database = await requireDatabase(kube, { namespace: options.namespace ?? "default", name }, options.engine);
  return runClient(clientFor(database, await findLogin(kube, hosts, database)));
}
