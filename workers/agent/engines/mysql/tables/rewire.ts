import { isSameTable, quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import { type Move, PLAIN_SETTINGS, type Statement } from "./batch.ts";
import { distinct, existing, nextAutoIncrement } from "./catalog.ts";
import { onTable } from "./definition-text.ts";
import { creating, dropping, triggersOf } from "./definitions.ts";
import { addingKeys, droppingKeys, type ForeignKey, isAmong, keysOf } from "./foreign-keys.ts";
import type { LiveServer } from "./live-server.ts";
import type { Plan, PlannedTable, Ties } from "./plan.ts";

// The statements of a swap. They are made from what the server has at that moment, so they mend any state that a
// crash has left.

/** A table of the plan, and the name that it has at present. */
export interface Located extends PlannedTable {
  index: number;
  at: TableName;
  placed: boolean;
}

export async function locate({ session, holding }: LiveServer, plan: Plan): Promise<Located[]> {
  const located: Located[] = [];
  for (const [index, table] of plan.tables.entries()) {
    const names = [holding.table(index), holding.staged(index, table.to), holding.ready(index, table.to)];
    const [at] = await existing(session, names);
    located.push({ ...table, index, at: at ?? table.to, placed: !at });
  }
  return located;
}

/** Takes all keys and triggers off `tables`, and the keys `also` off theirs. */
export async function untying(
  session: Session,
  tables: readonly TableName[],
  also: readonly ForeignKey[] = [],
): Promise<Statement[]> {
  const others = await keysOf(session, distinct(also.map(({ child }) => child)));
  const isMeant = (key: ForeignKey): boolean =>
    also.some(({ name, child }) => name === key.name && isSameTable(child, key.child));
  const keys = [...(await keysOf(session, tables)), ...others.filter(isMeant)];
  return [...(await triggersOf(session, tables)).map(dropping), ...droppingKeys(keys)];
}

/** `standIns` gives, by its final name, each table that does not have that yet. */
export function onStandIns({ keys, triggers }: Ties, standIns: readonly Move[]): Ties {
  const nameOf = ({ schema, table }: TableName): TableName =>
    standIns.find(([to]) => isSameTable(to, { schema, table }))?.[1] ?? { schema, table };
  return {
    keys: keys.map((key) => ({ ...key, child: nameOf(key.child), parent: nameOf(key.parent) })),
    triggers: triggers.map((trigger) => onTable(trigger, nameOf(trigger).table)),
  };
}

export function tying({ keys, triggers }: Ties): Statement[] {
  return [...addingKeys(keys), ...triggers.flatMap((trigger) => [...creating(trigger), PLAIN_SETTINGS])];
}

/** An id that the live table has given out is not given again, or a new row would adopt the old one's children. */
export async function keepingCounters(
  session: Session,
  tables: readonly Located[],
  leaving: readonly TableName[],
): Promise<string[]> {
  const statements: string[] = [];
  for (const { at, to } of tables.filter((table) => isAmong(table.to, leaving))) {
    const [own, live] = [
      BigInt((await nextAutoIncrement(session, at)) ?? 1),
      BigInt((await nextAutoIncrement(session, to)) ?? 1),
    ];
    if (live > own) statements.push(`ALTER TABLE ${quoteTable(at)} AUTO_INCREMENT = ${live}`);
  }
  return statements;
}
