import type { ScheduledEvent } from "../../../repository/inventory.ts";
import type { LoggedSql } from "./logged-sql.ts";
import { tokenize } from "./sql-tokens.ts";
import { SqlWords } from "./sql-words.ts";
import { classifyStatement } from "./statements.ts";

/** What a statement does to scheduled events. A field that it leaves alone is undefined. */
export interface EventChange {
  /** Without a name, every event of the database. */
  event: { schema: string; name?: string };
  verb: "CREATE" | "ALTER" | "DROP";
  /** CREATE EVENT IF NOT EXISTS. */
  unlessThere?: boolean;
  once?: boolean;
  enabled?: boolean;
  renamed?: { schema: string; name: string };
}

const CANDIDATE = /\b(EVENT|DATABASE|SCHEMA)\b/i;

export function readEventChange({ sql, database }: Pick<LoggedSql, "sql" | "database">): EventChange | undefined {
  const statement = CANDIDATE.test(sql) ? classifyStatement(sql, database) : undefined;
  if (statement?.operation === "DROP DATABASE")
    return { verb: "DROP", event: { schema: statement.tables[0]?.database ?? database } };
  if (!statement?.operation.endsWith(" EVENT")) return undefined;
  const words = new SqlWords(tokenize(sql), database);
  const name = (): { schema: string; name: string } => {
    const { database: schema = database, table = "" } = words.table();
    return { schema, name: table };
  };
  words.skipPast("EVENT");
  const unlessThere = Boolean(words.take("IF") && words.skipPast("EXISTS"));
  const verb = statement.operation.split(" ")[0] as EventChange["verb"];
  const change: EventChange = { verb, unlessThere, event: name() };
  for (;;) {
    const word = words.skipPast("SCHEDULE", "RENAME", "ENABLE", "DISABLE", "DO");
    if (!word || word === "DO") return change;
    if (word === "SCHEDULE") change.once = words.take("AT") !== undefined;
    else if (word !== "RENAME") change.enabled = word === "ENABLE";
    else if (words.take("TO")) change.renamed = name();
  }
}

/** The events after a change. */
export function withEventChange(events: readonly ScheduledEvent[], change: EventChange): ScheduledEvent[] {
  const { event, verb } = change;
  const isMeant = ({ schema, name }: ScheduledEvent): boolean =>
    schema === event.schema && (event.name ?? name).toLowerCase() === name.toLowerCase();
  const [before, others] = [events.find(isMeant), events.filter((one) => !isMeant(one))];
  if (verb === "DROP") return others;
  if (before && change.unlessThere) return [...events];
  const kept = verb === "ALTER" ? before : undefined;
  const after = {
    ...(change.renamed ?? { schema: event.schema, name: event.name ?? "" }),
    once: change.once ?? kept?.once ?? false,
    enabled: change.enabled ?? kept?.enabled ?? true,
  };
  return [...others, after];
}
