import { z } from "zod";
import { text } from "../fields.ts";

export const encryptionSchema = z.object({
  enabled: z
    .boolean()
    .optional()
    .describe("False stores new data in the clear again. Removing this block or the policy does not."),
  secretName: text.optional().describe("A Secret whose every entry is a key of 32 random bytes, in base64 or hex."),
  key: text.optional().describe("The entry that encrypts new data. Needed once the Secret has several."),
});
