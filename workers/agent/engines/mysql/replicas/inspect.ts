import { Refusal } from "../../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { requireRestored, unlessDown, whenUp } from "../../../restore/replicas.ts";
import type { Access, Address } from "../../access.ts";
import { scatteringProblem } from "../server/requirements.ts";
import { type Connected, connectFirst } from "../server/roles.ts";
import { readServerState } from "../server/server-state.ts";
import { connect, type Session } from "../server/session.ts";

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

export function findPrimary(access: Access, readSecret: ReadSecret): Promise<Connected | undefined> {
  return connectFirst(access, readSecret).catch(unlessDown);
}

/** Returns once the server answers with the restored data. */
export async function awaitTimeline(
  { access, timeline }: { access: Access; timeline: string },
  context: AgentContext,
): Promise<void> {
  const session = await connectWhenUp(access.members[0] as Address, access, context);
  const found = await readServerState(session).finally(() => session.close());
  requireRestored(found.timeline, timeline);
}

export function connectWhenUp(address: Address, access: Access, context: AgentContext): Promise<Session> {
  return whenUp(() => connect(address, access, context.readSecret), context);
}
