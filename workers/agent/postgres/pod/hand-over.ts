import { Refusal } from "../../../../shared/errors.ts";
import type { AgentContext } from "../../protocol.ts";
import { loginOf, queryServer } from "../session.ts";
import type { Server } from "../site.ts";
import type { PodInput } from "./in-pod.ts";
import { homeOf } from "./layout.ts";
import { unshelve } from "./shelf.ts";

/** Lets a server start on this version's data. What the upgrade replaced stays on the shelf, behind its guard. */
export async function handOver({ layout, from, to, version }: PodInput & { version: number }): Promise<void> {
  await unshelve(layout, version);
  // The upgrade made nothing that lasts, so a folder of the other version is one that it found there.
  if (version === from && homeOf(layout, to) !== homeOf(layout, from)) await unshelve(layout, to);
}

/** A pod without a readiness probe is ready even while its server fails, so only a query shows that it serves. */
export async function probePrimary(
  input: PodInput & { server: Server; version: number },
  context: AgentContext,
): Promise<void> {
  const [found] = await queryServer<{ version: number; standby: boolean }>(
    { ...input.server, ...(await loginOf(input, context)) },
    "SELECT current_setting('server_version_num')::int / 10000 AS version, pg_is_in_recovery() AS standby",
  );
  if (found?.standby) throw new Error("The server is still in recovery.");
  if (found?.version === input.version) return;
  throw new Refusal("ServerWillNotStart", `The pod runs PostgreSQL ${found?.version}, not ${input.version}.`);
}
