import { z } from "zod";
import { fields, integer, text } from "../fields.ts";

export const sqlCheckSchema = z.object({
  name: text,
  sql: text.describe("A query whose first value must be true, such as SELECT COUNT(*) > 0 FROM shop.orders."),
  database: text
    .optional()
    .describe("PostgreSQL: the database that it runs in. It may be left out where there is only one."),
  timeoutSeconds: integer.optional().describe("300 by default."),
});

export const scratchSchema = z.object({
  size: text.describe("Such as 200Gi."),
  storageClassName: text.optional(),
});

export const drillsSchema = fields({
  schedule: text.describe("When to restore the newest backup into scratch space."),
  verifySchedule: text.describe("When to read the newest backup's parts against their checksums."),
  checks: z.array(sqlCheckSchema),
  scratch: scratchSchema.describe("A claim for each drill and each restore of tables, in place of the node's disk."),
});

export type SqlCheck = z.infer<typeof sqlCheckSchema>;
export type ScratchClaim = z.infer<typeof scratchSchema>;
