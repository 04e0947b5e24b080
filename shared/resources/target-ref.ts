import { z } from "zod";
import { text } from "./fields.ts";

export const targetRefSchema = z.object({ kind: text, name: text });
export type TargetRef = z.infer<typeof targetRefSchema>;
