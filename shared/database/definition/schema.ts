import { z } from "zod";
import { connectionSchema } from "../../resources/policy/connection.ts";

const objectSchema = z.looseObject({ metadata: z.looseObject({ name: z.string() }) });

/** What it takes to make a database again, without its data and without any secret. A backup's manifest holds one. */
export const definitionSchema = z.object({
  kind: z.string(),
  /** The database's own object. */
  object: objectSchema,
  configMaps: z.array(objectSchema).default([]),
  services: z.array(objectSchema).default([]),
  /** The keys of each Secret that its pods read. */
  secrets: z.record(z.string(), z.array(z.string())).default({}),
  /** For its BackupPolicy. It lists every account whose password is in a Secret. */
  connection: connectionSchema.optional(),
  /** What the database has and a clone does without, in words. */
  leftOut: z.array(z.string()).default([]),
});
export type Definition = z.infer<typeof definitionSchema>;
