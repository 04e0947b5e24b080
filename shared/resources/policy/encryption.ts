import { z } from "zod";
import { text } from "../fields.ts";

export const encryptionSchema = z.object({
  secretName: text.describe("A Secret whose every entry is a key of 32 random bytes, in base64 or hex."),
  key: text.optional().describe("The entry that encrypts new data. Needed once the Secret has several."),
});
