import { randomBytes } from "node:crypto";
import type { Logger } from "pino";
import { messageOf } from "../errors.ts";
import { kubeTime } from "../format.ts";
import { eventKind } from "../resources/core.ts";
import { isConflict, type KubeClient, type KubeObject } from "./kube-client.ts";

export interface EventNote {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  /** Notes on one object with the same `once` make one Event. Lower-case letters, digits and dashes. */
  once?: string;
}

/** Never throws: an Event that cannot be written must not stop the work that it tells of. */
export async function recordEvent(kube: KubeClient, object: KubeObject, note: EventNote, log: Logger): Promise<void> {
  const { apiVersion, kind } = object;
  const { namespace, name, uid } = object.metadata;
  const { type, reason, message, once } = note;
  const now = new Date();
  // Events' times have whole seconds, so the names are what lists them in order.
  const suffix = once ? `${uid}-${once}` : now.getTime().toString(16) + randomBytes(3).toString("hex");
  try {
    await kube.create(eventKind, {
      metadata: { namespace, name: `${name.slice(0, 160).replace(/[.-]+$/, "")}.${suffix}` },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      type,
      reason,
      message,
      count: 1,
      firstTimestamp: kubeTime(now),
      lastTimestamp: kubeTime(now),
      source: { component: "refloat" },
      reportingComponent: "refloat",
    });
  } catch (error) {
    if (!isConflict(error)) log.warn({ kind, namespace, name, reason }, `Cannot record an Event: ${messageOf(error)}`);
  }
}
