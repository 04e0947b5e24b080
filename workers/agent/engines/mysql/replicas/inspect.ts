import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { scatteringProblem } from "../server/requirements.ts";
import { type Connected, connectFirst } from "../server/roles.ts";
import { readServerState } from "../server/server-state.ts";
import { type Access, type Address, connect, type Session } from "../server/session.ts";

const ANSWER_PATIENCE_MS = 20_000;
const POLL_MS = 200;

/** Before a restore in place. A restore may be meant to mend the very thing that keeps the primary from answering. */
export async function inspectServers(
  { access }: { access: Access },
  { readSecret }: AgentContext,
): Promise<{ primary?: string }> {
  const primary = await findPrimary(access, readSecret);
  if (!primary) return {};
  const problem = await scatteringProblem(primary.session).finally(() => primary.session.close());
  if (problem) throw new Refusal("NotRestorableInPlace", problem);
  return { primary: primary.address.name };
}

/** Undefined if none answers. It refuses only where several might be the primary, or the servers are unsupported. */
export function findPrimary(access: Access, readSecret: ReadSecret): Promise<Connected | undefined> {
  return connectFirst(access, readSecret).catch((error) => {
    if (error instanceof Refusal && ["SeveralPrimaries", "UnsupportedServer"].includes(error.reason)) throw error;
    return undefined;
  });
}

/** Returns once the server answers with the restored data. */
export async function awaitTimeline(
  { access, timeline }: { access: Access; timeline: string },
  context: AgentContext,
): Promise<void> {
  const session = await connectWhenUp(access.members[0] as Address, access, context);
  const found = await readServerState(session).finally(() => session.close());
  if (found.timeline === timeline) return;
  const mend = "Check spec.connection.dataFolder in its BackupPolicy.";
  throw new Refusal("OtherDatabase", `The server has started on other data than the restored one. ${mend}`);
}

/** Gives up after a while, since the next attempt may be told another address. */
export async function connectWhenUp(
  address: Address,
  access: Access,
  { readSecret, signal }: AgentContext,
): Promise<Session> {
  for (const deadline = performance.now() + ANSWER_PATIENCE_MS; ; await sleep(POLL_MS, undefined, { signal })) {
    try {
      return await connect(address, access, readSecret);
    } catch (error) {
      if (error instanceof Refusal || performance.now() > deadline) throw error;
    }
  }
}
