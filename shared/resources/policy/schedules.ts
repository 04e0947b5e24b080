import { z } from "zod";
import { text } from "../fields.ts";
import { BACKUP_TYPES } from "../operations/backup.ts";

export const policyScheduleSchema = z.object({
  name: text,
  schedule: text.describe("A cron expression, @daily or @every 6h. CRON_TZ=ZONE may come first."),
  storageName: text.describe("One of spec.storages, or of a PerconaXtraDBCluster's spec.backup.storages."),
  type: z
    .enum(BACKUP_TYPES)
    .optional()
    .describe("Incremental, the default, takes a full backup each week or when that is cheaper."),
});
