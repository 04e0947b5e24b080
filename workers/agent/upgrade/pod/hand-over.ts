import { Refusal } from "../../../../shared/errors.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { readSystemId } from "../../engines/postgres/control-file.ts";
import { loginOf, queryServer } from "../../engines/postgres/session.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import type { Server } from "../site.ts";
import type { PodInput } from "./in-pod.ts";
import { homeOf } from "./layout.ts";
import { unshelve } from "./staging-area.ts";

/** Lets a server start on this version's data. What the upgrade replaced stays on the shelf, behind its guard. */
export async function handOver({ layout, from, to, version }: PodInput & { version: number }): Promise<void> {
  await unshelve(layout, version);
  // The upgrade made nothing that lasts, so a folder of the other version is one that it found there.
  if (version === from && homeOf(layout, to) !== homeOf(layout, from)) await unshelve(layout, to);
}

/** A pod without a readiness probe is ready even while its server fails, so only a query shows that it serves. */
export async function probePrimary(
  input: PodInput & { server: Server; version: number; systemId?: string },
  context: AgentContext,
): Promise<void> {
  const [found] = await queryServer<{ version: number; standby: boolean }>(
    { ...input.server, ...(await loginOf(input, context)) },
    "SELECT current_setting('server_version_num')::int / 10000 AS version, pg_is_in_recovery() AS standby",
  );
  if (found?.standby) throw new Error("The server is still in recovery.");
  if (found?.version !== input.version)
    throw new Refusal("ServerWillNotStart", `The pod runs PostgreSQL ${found?.version}, not ${input.version}.`);
  if (input.systemId) await proveServing(input.server, { ...input, systemId: input.systemId }, context);
}

/** An image that starts on another folder makes an empty database there, which answers like the real one. */
export async function proveServing(
  server: Server,
  input: PodInput & { systemId?: string },
  context: AgentContext,
): Promise<DeletionProof> {
  const [found] = await queryServer<{ id: string; folder: string }>(
    { ...server, ...(await loginOf(input, context)) },
    "SELECT system_identifier::text AS id, current_setting('data_directory') AS folder FROM pg_control_system()",
  );
  if (found?.id === input.systemId) return DeletionProof.succeeded(input.systemId, found?.id);
  const why = `The primary serves another database than the one that was upgraded: ${found?.folder} has system identifier ${found?.id}, not ${input.systemId}.`;
  throw new Refusal("OtherDatabase", `${why} Point its PGDATA at ${homeOf(input.layout, input.to)}.`);
}

/** The system identifier of the folder that an operator starts the primary on. */
export async function identifyPrimary({ layout, to }: PodInput): Promise<{ found: string }> {
  return { found: await readSystemId(homeOf(layout, to)) };
}
