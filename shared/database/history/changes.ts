import { z } from "zod";
import { shownRowSchema } from "../../engines/mysql/rows/shown-rows.ts";

export const changeSchema = z.object({
  at: z.iso.datetime().describe("When it was committed. MariaDB records whole seconds."),
  gtid: z.string().describe("A restore of type transaction to this GTID stops just before the change."),
  xid: z.number().int().optional().describe("PostgreSQL: the transaction's id. Its gtid is the LSN just before it."),
  kind: z.enum(["ddl", "rows"]),
  operation: z.string().describe("Such as DROP TABLE, TRUNCATE, DELETE or UPDATE."),
  destructive: z.boolean().describe("It drops, empties or overwrites something."),
  tables: z
    .array(z.string())
    .describe('All that it wrote, those searched for first. As "shop.orders", and "shop.*" for a whole database.'),
  object: z.string().optional().describe("The trigger, routine or event that it makes, alters or drops."),
  created: z.array(z.string()).optional().describe("Those of them that did not exist before it."),
  written: z
    .array(z.object({ table: z.string(), operation: z.string(), rows: z.number().int() }))
    .optional()
    .describe("Its rows by table, where it changed several tables or in several ways."),
  rows: z.number().int().optional().describe("Rows changed, in the table searched for if one was given."),
  row: z.array(shownRowSchema).optional().describe("What it did to the row whose key was searched for."),
  undoes: z.string().optional().describe("It is part of an undo of these transactions."),
  statement: z.string().optional().describe("The start of the SQL. Never given for account statements."),
  timeline: z.string(),
  repeated: z
    .literal(true)
    .optional()
    .describe("Another timeline has its GTID or LSN too, so a command must name this one."),
  undone: z.literal(true).optional().describe("A restore has since left it behind, so the database does not hold it."),
});

export const foundChangesSchema = z.object({
  since: z.iso.datetime(),
  until: z.iso.datetime(),
  minRows: z.number().int(),
  changes: z.array(changeSchema).describe("Newest first."),
  stoppedEarly: z
    .object({ reason: z.enum(["limit", "time"]), searchedBackTo: z.iso.datetime() })
    .optional()
    .describe("Older changes may exist. Search again with until set to searchedBackTo."),
  gaps: z
    .array(z.object({ from: z.iso.datetime().optional(), to: z.iso.datetime().optional(), message: z.string() }))
    .describe("Ranges that could not be searched: segments that are missing or damaged."),
  archivedFrom: z.iso
    .datetime()
    .optional()
    .describe("The archive holds nothing older. Given if the search came to it."),
  archivedTo: z.iso.datetime().optional().describe("The archive holds nothing newer."),
});

export type Change = z.infer<typeof changeSchema>;
export type FoundChanges = z.infer<typeof foundChangesSchema>;

export interface ChangeQuery {
  /** "shop.orders", "orders" for that table in any database, or "shop.*". */
  table?: string;
  /** Only changes of the row with this primary key, with commas between its columns. It needs `table`. */
  key?: string;
  /** Milliseconds since 1970. */
  since: number;
  until?: number;
  /** A transaction that changes this many rows is listed. */
  minRows?: number;
  limit?: number;
  /** Stop after so long, and say how far the search came. */
  timeLimitMs?: number;
  /** Called with the segments read so far, and how many there are. */
  onProgress?(done: number, total: number): void;
}
