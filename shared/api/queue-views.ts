import { z } from "zod";
import { flag, integer, text, time } from "../resources/fields.ts";
import { objectFields } from "./views.ts";

export const KEY_STATES = ["failing", "waiting", "active", "delayed"] as const;
export type KeyState = (typeof KEY_STATES)[number];

export const healthViewSchema = z.object({
  problems: z.array(text).describe("What keeps Refloat from its work. Empty while nothing does."),
  workers: z.array(text).optional().describe("The hosts of those that run. Unknown while Redis is away."),
  redis: flag.describe("It answers."),
  watch: flag.describe("The API server's objects are being followed."),
  oldestKey: z
    .object({
      queue: text,
      since: time,
      object: z.object(objectFields).optional().describe("If the caller may list it."),
    })
    .optional()
    .describe("The key that has been ready to run for longest."),
});

export const queueListSchema = z.object({
  items: z.array(z.object({ name: text, counts: z.record(z.enum(KEY_STATES), integer) })),
});

export const keyListSchema = z.object({
  items: z.array(
    z.object({
      ...objectFields,
      at: time.describe("When it last failed, was queued or started, or is due."),
      error: text.optional(),
      tries: integer.optional(),
      mayRun: flag.describe("The caller may run it now."),
    }),
  ),
  total: integer,
});

export type HealthView = z.infer<typeof healthViewSchema>;
export type QueueList = z.infer<typeof queueListSchema>;
export type KeyList = z.infer<typeof keyListSchema>;
