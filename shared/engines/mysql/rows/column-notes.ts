import { z } from "zod";
import type { MappedTable } from "../binlog/row-events.ts";
import { quoteTable } from "../table-name.ts";
import { fits, type TableColumns, tableColumnsSchema } from "./columns.ts";

/** The columns of the tables that a segment writes, oldest first, each with the last commit that it was seen at. */
export const columnNotesSchema = z.array(tableColumnsSchema.extend({ until: z.number() }));

export type ColumnNotes = z.infer<typeof columnNotesSchema>;

export function findColumns(notes: ColumnNotes, table: MappedTable, committedAt: number): TableColumns | undefined {
  const own = notes.filter((one) => one.schema === table.database && one.table === table.table && fits(one, table));
  return own.find(({ until }) => until >= committedAt) ?? own.at(-1);
}

/** Adds a later segment's notes. A table that has not changed stays noted once. */
export class MergedNotes {
  readonly notes: ColumnNotes = [];
  readonly #last = new Map<string, { text: string; note: ColumnNotes[number] }>();

  add(later: ColumnNotes): void {
    for (const { until, ...columns } of later) {
      const [name, text] = [quoteTable(columns), JSON.stringify(columns)];
      const last = this.#last.get(name);
      if (last?.text === text) last.note.until = until;
      else {
        const note = { ...columns, until };
        this.notes.push(note);
        this.#last.set(name, { text, note });
      }
    }
  }
}
