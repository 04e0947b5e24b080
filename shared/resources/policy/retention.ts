import { fields, integer, text } from "../fields.ts";

const count = integer.min(0);

export const retentionSchema = fields({
  keep: count.describe("How many of the newest good backups to keep."),
  hourly: count,
  daily: count,
  weekly: count,
  monthly: count,
  yearly: count,
  window: text.describe("Every second of this much of the past stays restorable, such as 7d."),
});
