import { createHmac } from "node:crypto";
import type { BackupPolicy } from "../../../shared/resources/policy/backup-policy.ts";
import type { Alert, Webhook } from "../../../shared/resources/policy/notifications.ts";
import { RECOVERIES } from "./raise.ts";

export interface Payload {
  headers: Record<string, string>;
  body: string;
}

export function payloadOf(alert: Alert, policy: BackupPolicy, format: Webhook["format"]): Payload {
  const { namespace, name: policyName } = policy.metadata;
  const { kind, name } = policy.spec?.targetRef ?? {};
  const { type, subject, object, reason, message, since } = alert.problem;
  const shown = alert.resolved ? `${RECOVERIES.get(type)} The alert was: ${message}` : message;
  if (format === "Slack") {
    const heading = `[${alert.resolved ? "RESOLVED" : "FIRING"}] ${type} on ${namespace}/${name}`;
    // Slack reads &, < and > as mentions and links even where it renders no other markup.
    const text = `${heading}\n${shown}`.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    return { headers: { "content-type": "application/json" }, body: JSON.stringify({ text, mrkdwn: false }) };
  }
  const state = alert.resolved ? "resolved" : "firing";
  const event = {
    specversion: "1.0",
    id: alert.id,
    source: `/apis/${policy.apiVersion}/namespaces/${namespace}/backuppolicies/${policyName}`,
    type: `dev.refloat.alert.${type.replace(/(?<=.)[A-Z]/g, "-$&").toLowerCase()}.${state}`,
    subject: `${kind}/${name}`,
    time: alert.time,
    datacontenttype: "application/json",
    data: { alert: type, state, database: { kind, namespace, name }, subject, object, reason, message: shown, since },
  };
  return { headers: { "content-type": "application/cloudevents+json; charset=utf-8" }, body: JSON.stringify(event) };
}

/** Signs by the Standard Webhooks scheme. The timestamp is this try's, so that a receiver can reject replays. */
export function signed({ headers, body }: Payload, id: string, key: Buffer, now: number): Payload {
  const seconds = String(Math.floor(now / 1000));
  const signature = createHmac("sha256", key).update(`${id}.${seconds}.${body}`).digest("base64");
  return {
    headers: { ...headers, "webhook-id": id, "webhook-timestamp": seconds, "webhook-signature": `v1,${signature}` },
    body,
  };
}
