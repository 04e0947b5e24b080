import { z } from "zod";
import { flag, integer, text, time } from "../fields.ts";
import { problemSchema } from "./protection.ts";

export const webhookSchema = z.object({
  name: text,
  secretName: text.describe("A Secret with the keys url and signingKey. Slack's format needs only url."),
  format: z.enum(["CloudEvents", "Slack"]).optional().describe("CloudEvents when left out."),
});

export const alertSchema = z.object({
  id: text.describe("The same in every try, so that a receiver can drop repeats."),
  time,
  resolved: flag,
  problem: problemSchema,
});

export const webhookStateSchema = z.object({
  name: text,
  firing: z.array(problemSchema).describe("What it was alerted of, and has not recovered yet."),
  pending: z.array(alertSchema).describe("Alerts that it has not accepted yet, oldest first."),
  lastDelivery: time.optional(),
  retry: z.object({ failures: integer, at: time, cause: text }).optional(),
  dropped: integer.optional().describe("Alerts that were given up because too many were pending."),
});

export type Webhook = z.infer<typeof webhookSchema>;
export type Alert = z.infer<typeof alertSchema>;
export type WebhookState = z.infer<typeof webhookStateSchema>;
