import { z } from "zod";
import { text } from "../fields.ts";

export const policyScheduleSchema = z.object({
  name: text,
  schedule: text.describe("A cron expression, @daily or @every 6h. CRON_TZ=ZONE may come first."),
  storageName: text.describe("One of spec.storages, or of a PerconaXtraDBCluster's spec.backup.storages."),
});
