import { onTestFinished } from "vitest";
import type { StorageCall } from "../faults/rig/storage-proxy.ts";
import { connectsFrom, runningAgents } from "./agents.ts";
import type { TwoSites } from "./two-sites.ts";

/** Whether a task's request is the first to get no answer. `earlier` are those before it. */
export type Strikes = (call: StorageCall, earlier: StorageCall[]) => boolean;

/** Takes a backup, lets the mirror catch up, and keeps it there. The first site then goes down at a request of a task. */
export async function loseSite(sites: TwoSites, action: string, strikes: Strikes, meanwhile?: () => Promise<void>) {
  const { ledger, world, proxy, mirrorProxy } = sites;
  const { name: backupName } = await sites.refloat("backup db");
  const { at } = await ledger.markSecond();
  await ledger.add(1);
  await sites.mirrored(at);
  await sites.restorable();

  const isFrom = (task: string, { port }: StorageCall) =>
    runningAgents(world.home, task).some(({ pid }) => connectsFrom(pid, port));
  mirrorProxy.rules.add((call) =>
    call.method === "PUT" && isFrom("keepMirrors", call) ? { type: "reset" } : undefined,
  );
  const earlier: StorageCall[] = [];
  let isDown = false;
  proxy.rules.add(async (call) => {
    if (!isDown && isFrom(action, call)) {
      isDown = strikes(call, earlier);
      earlier.push(call);
      if (isDown) await meanwhile?.();
    }
    return isDown ? { type: "reset" } : undefined;
  });
  onTestFinished(async () => {
    for (const { rules } of [proxy, mirrorProxy]) rules.clear();
    await ledger.stop();
  });
  return backupName as string;
}
