import type { HoldingInput } from "../../../restore/tables.ts";
import type { EngineContext } from "../../engine.ts";
import { connectFirst, isMariadb } from "../server/roles.ts";
import { connect, type Session } from "../server/session.ts";
import { prepareSession } from "./copy-table.ts";
import { HoldingSchema } from "./holding-schema.ts";

/** The server that takes the database's writes, as one restore of tables sees it. */
export interface LiveServer {
  /** Asks, and writes to the holding schema. It never locks a table. */
  session: Session;
  holding: HoldingSchema;
  mariadb: boolean;
  galera: boolean;
  /** Opens another session, for `sendBatch`. It is closed with the first. */
  openWriter(): Promise<Session>;
  context: Pick<EngineContext, "signal" | "report">;
}

/** An earlier attempt may have written through another member. */
const READING = ["wsrep_sync_wait = 1", "sql_quote_show_create = 1"];
/** Keys come back as they were, and their orphans are counted afterwards. */
const WRITING = ["foreign_key_checks = 0", "restrict_fk_on_non_standard_key = 0"];

export async function withLive<T>(
  { access, holdingSchema }: HoldingInput,
  context: Pick<EngineContext, "readSecret" | "signal" | "report">,
  use: (live: LiveServer) => Promise<T>,
): Promise<T> {
  const { readSecret, signal } = context;
  const { session, address } = await connectFirst(access, readSecret);
  const sessions = [session];
  const destroy = (): void => {
    for (const one of sessions) one.destroy();
  };
  signal.addEventListener("abort", destroy);
  try {
    signal.throwIfAborted();
    await prepareSession(session, READING);
    const { wsrep_on, wsrep_provider = "none" } = await session.globals("VARIABLES", ["wsrep_on", "wsrep_provider"]);
    const galera = wsrep_on !== "OFF" && wsrep_provider !== "none";
    const openWriter = async (): Promise<Session> => {
      const writer = await connect(address, access, readSecret, { multipleStatements: true });
      sessions.push(writer);
      signal.throwIfAborted();
      await prepareSession(writer, [...READING, ...WRITING, ...(galera ? [] : ["sql_require_primary_key = 0"])]);
      return writer;
    };
    const holding = new HoldingSchema(session, holdingSchema);
    return await use({ session, holding, mariadb: await isMariadb(session), galera, openWriter, context });
  } finally {
    signal.removeEventListener("abort", destroy);
    for (const one of sessions) one.close();
  }
}
