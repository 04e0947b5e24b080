import { z } from "zod";
import { fields, flag, integer, text } from "../fields.ts";

const count = integer.min(0);
const perPeriod = (periods: string): typeof count =>
  count.describe(`Keep the newest good backup of each of the last so many ${periods} that have one, in UTC.`);

export const retentionSchema = fields({
  keep: count.describe("How many of the newest good backups to keep."),
  hourly: perPeriod("hours"),
  daily: perPeriod("days"),
  weekly: perPeriod("weeks"),
  monthly: perPeriod("months"),
  yearly: perPeriod("years"),
  window: text.describe("Every second of this much of the past stays restorable, such as 7d."),
  safetyBackups: text.describe("How long the data that a restore replaced is kept. 7d by default."),
  includeManual: flag.describe("Also prune backups that no schedule made, with their data."),
  binlogs: z
    .enum(["All", "Window"])
    .describe(
      "All, the default, keeps every kept backup's binlogs or WAL. With Window, older backups restore only as taken.",
    ),
  dryRun: flag.describe("Prune nothing, and tell in an Event what would go."),
  compact: flag.describe("Merge the archive's small segments. True by default."),
});

export type Retention = z.infer<typeof retentionSchema>;
