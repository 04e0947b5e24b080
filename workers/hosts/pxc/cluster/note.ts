import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Run } from "../../../runtime/run.ts";

/** Returns a sentence for `status.message`, and raises a Warning Event if that does not have it yet. */
export async function warnOnce(run: Run<PxcCluster>, reason: string, message: string): Promise<string> {
  if (!run.object.status?.message?.includes(message)) await run.event({ type: "Warning", reason, message });
  return message;
}
