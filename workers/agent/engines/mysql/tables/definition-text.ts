import { quoteName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Definition, Trigger } from "./definitions.ts";

// Changes to the head of a CREATE statement. Its body is never touched.

/** A comment, a quoted name or text, or a word. The inside of a versioned comment counts as words. */
const TOKEN =
  /\/\*M?!\d*|\/\*[\s\S]*?\*\/|(?:--\s|#)[^\n]*|`(?:[^`]|``)*`|"(?:[^"]|"")*"|'(?:[^']|'')*'|[.@]?[\w$\x80-\xff]+/g;

/** Where a run of keywords first stands, at or after `from`. */
function find(sql: string, keywords: string, from = 0): { start: number; end: number } {
  const words = keywords.split(" ");
  const run: RegExpExecArray[] = [];
  for (const token of sql.matchAll(TOKEN)) {
    if (token.index < from || /^[/#-]/.test(token[0])) continue;
    run.push(token);
    const last = run.slice(-words.length);
    if (words.every((word, at) => last[at]?.[0].toUpperCase() === word))
      return { start: last[0]?.index ?? 0, end: token.index + token[0].length };
  }
  throw new Error(`a definition lacks the words ${keywords}`);
}

function edited<T extends Definition>(definition: T, start: number, end: number, text: string): T {
  return { ...definition, sql: definition.sql.slice(0, start) + text + definition.sql.slice(end) };
}

export function orReplace<T extends Definition>(definition: T): T {
  const { end } = find(definition.sql, "CREATE");
  return edited(definition, end, end, " OR REPLACE");
}

/** The same trigger on another table of its schema, whose name is ASCII. */
export function onTable(trigger: Trigger, table: string): Trigger {
  if (table === trigger.table) return trigger;
  const { end } = find(trigger.sql, "ON");
  return { ...edited(trigger, end, find(trigger.sql, "FOR EACH ROW", end).start, ` ${quoteName(table)} `), table };
}

/** The same trigger, set to fire just before another. */
export function preceding(trigger: Trigger, next: Trigger): Trigger {
  const { end } = find(trigger.sql, "FOR EACH ROW");
  const name = Buffer.from(quoteName(next.name), trigger.charset.startsWith("utf8") ? "utf8" : "latin1");
  // MariaDB stores the text without the clause, but with the blanks on both sides of it.
  const blanks = /^[ \t\r\n]*/.exec(trigger.sql.slice(end))?.[0] ?? "";
  return edited(trigger, end, end + blanks.length, `${blanks || " "}PRECEDES ${name.toString("latin1")}`);
}

/** The same event, disabled. Without `preserve`, the server does not keep one whose last time has passed. */
export function disabled(event: Definition, { preserve = false } = {}): Definition {
  const { end } = find(event.sql, "ON COMPLETION");
  const [clauses = "", not = ""] = /^( NOT)? PRESERVE (?:ENABLE|DISABLE(?: ON \w+)?)/.exec(event.sql.slice(end)) ?? [];
  if (!clauses) throw new Error("an event's definition lacks its status");
  return edited(event, end, end + clauses.length, `${preserve ? "" : not} PRESERVE DISABLE`);
}

/** Whether the definition has this name, in the quotes that the server prints in a view. */
export function mentions({ sql }: Definition, name: string): boolean {
  const forms = [quoteName(name), Buffer.from(quoteName(name)).toString("latin1")];
  return forms.some((form) => sql.toLowerCase().includes(form.toLowerCase()));
}

/** Whether this name stands in the definition outside its comments and texts, quoted or not. */
export function hasWord({ sql }: Definition, name: string): boolean {
  const bytes = Buffer.from(name).toString("latin1").toLowerCase();
  return (sql.match(TOKEN) ?? []).some((token) => token.replace(/^[.`"]|[`"]$/g, "").toLowerCase() === bytes);
}

/** MySQL lets no function be created under a binlog unless it says one of these, or creators are trusted. */
export function isDeclaredSafe({ sql }: Definition): boolean {
  return /^ {4}(DETERMINISTIC|NO SQL|READS SQL DATA)$/m.test(sql);
}
