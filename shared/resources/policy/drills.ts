import { z } from "zod";
import { fields, text } from "../fields.ts";

export const sqlCheckSchema = z.object({
  name: text,
  sql: text.describe("A query whose first value must be true, such as SELECT COUNT(*) > 0 FROM shop.orders."),
});

export const drillsSchema = fields({
  schedule: text.describe("When to restore the newest backup into scratch space."),
  verifySchedule: text.describe("When to read the newest backup's parts against their checksums."),
  checks: z.array(sqlCheckSchema),
});

export type SqlCheck = z.infer<typeof sqlCheckSchema>;
