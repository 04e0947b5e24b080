import { z } from "zod";
import { fields } from "../fields.ts";

export const lockSchema = fields({
  mode: z
    .enum(["Compliance", "Governance"])
    .describe("Compliance, the default, yields to nobody. Governance yields to whoever has the right to bypass it."),
}).describe("Locks all that the retention's window needs, by S3 Object Lock or Azure's immutability.");

export type Lock = z.infer<typeof lockSchema>;
