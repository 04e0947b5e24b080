import { quoteName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import { sendBatch } from "./batch.ts";
import { collationOf } from "./catalog.ts";
import { orReplace, preceding } from "./definition-text.ts";
import { creating, type Definition, dropping, readDefinition, type Trigger } from "./definitions.ts";
import type { LiveServer } from "./live-server.ts";
import type { Plan } from "./plan.ts";

/** What changes the live server for a plan. */
export interface Work {
  live: LiveServer;
  writer: Session;
  plan: Plan;
}

/**
 * Creates an object word for word. It comes last in its batch, or MySQL would add a semicolon to it.
 * An object also records the collation that its schema has at the time. That is changed for the moment, but only in
 * a schema that had no users.
 */
export async function define(work: Work, definition: Definition, { replacing = false } = {}): Promise<void> {
  const { live, writer, plan } = work;
  const { schema, schemaCollation } = definition;
  const usual = plan.schemas.find(({ name, unused }) => name === schema && unused)?.collation;
  if (usual && schemaCollation) await collate(work, schema, schemaCollation);
  const isAtomic = live.mariadb || definition.kind === "VIEW";
  if (replacing && !isAtomic) await sendBatch(writer, [dropping(definition), ...creating(definition)]);
  else await sendBatch(writer, creating(replacing ? orReplace(definition) : definition));
  if (usual) await collate(work, schema, usual);
}

export async function collate({ live, writer }: Work, schema: string, collation: string): Promise<void> {
  if ((await collationOf(live.session, schema)) !== collation)
    await sendBatch(writer, [`ALTER DATABASE ${quoteName(schema)} COLLATE ${quoteName(collation)}`]);
}

/**
 * Makes again each trigger whose text has changed, at its place in the order. MariaDB rewords one when its table is
 * renamed, and MySQL in the middle of a batch. On MySQL the table must be locked.
 */
export async function restoreWording(work: Work, triggers: readonly Trigger[]): Promise<void> {
  for (const [at, trigger] of triggers.entries()) {
    if ((await readDefinition(work.live.session, trigger)).sql === trigger.sql) continue;
    const next = triggers[at + 1];
    const isFollowed =
      next?.firing === trigger.firing && next.table === trigger.table && next.schema === trigger.schema;
    await define(work, isFollowed ? preceding(trigger, next) : trigger, { replacing: true });
  }
}
