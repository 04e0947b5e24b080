import { readFile } from "node:fs/promises";
import { Refusal } from "../../shared/errors.ts";
import type { AgentLine } from "../../workers/agent/protocol/protocol.ts";

/** user:role:type:level, where the level has categories. AppArmor keeps its profile's name in the same file. */
const CONFINED_LABEL = /^\w+:\w+:(?!spc_t:)\w+:s\d.*:c\d/;

/**
 * Ends a task's pod on a node that labels pods, when the server's pod names no level. A runtime relabels a volume as
 * it creates a container that mounts it, and the init container that runs this mounts none of the server's.
 */
export async function refuseRelabel(serverPod: string, labelFile = "/proc/self/attr/current"): Promise<void> {
  // Without a security module the file cannot be read.
  if (!CONFINED_LABEL.test(await readFile(labelFile, "utf8").catch(() => ""))) return;
  const reason = "SELinuxLevelUnknown";
  const message = `The node runs SELinux and pod ${serverPod} names no level, so a task on its volume would take the files away from the server. Set seLinuxOptions.level in that pod's security context, as in s0:c123,c456.`;
  console.log(JSON.stringify({ type: "failure", reason, message, lasting: true } satisfies AgentLine));
  throw new Refusal(reason, message);
}
