import { Refusal } from "../../../shared/errors.ts";
import { type HostPattern, isAllowed } from "../../../shared/http/host-pattern.ts";
import type { ReadSecret } from "../../../shared/kube/secret-ref.ts";
import type { Webhook } from "../../../shared/resources/policy/notifications.ts";

/** The URL and the key are both secret. Of the URL, only the host may be shown. */
export interface Destination {
  url: URL;
  signingKey?: Buffer;
}

/** How Standard Webhooks' libraries mark a key that is written in base64. */
const BASE64_PREFIX = "whsec_";

export async function findDestination(
  { name, secretName, format }: Webhook,
  readSecret: ReadSecret,
  allowed: readonly HostPattern[],
): Promise<Destination> {
  const refuse = (reason: string, why: string): Refusal =>
    new Refusal(reason, `spec.notifications[${name}] cannot send alerts. ${why}`);
  const read = async (secretKey: string, optional: boolean): Promise<string> => {
    try {
      return (await readSecret({ secretName, secretKey, optional }))?.trim() ?? "";
    } catch (error) {
      throw error instanceof Refusal ? refuse(error.reason, error.message) : error;
    }
  };

  const text = await read("url", false);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "https:" && url?.protocol !== "http:") {
    throw refuse(
      "InvalidWebhook",
      `The key url of Secret "${secretName}" is no URL. Start it with https:// or http://.`,
    );
  }
  if (!isAllowed(url, allowed)) {
    const mend =
      "Ask Refloat's administrator to add it to REFLOAT_WEBHOOK_HOSTS, which is webhooks.allowedHosts in the chart.";
    throw refuse("WebhookHostNotAllowed", `The host ${url.host} is not allowed. ${mend}`);
  }

  // Slack checks no signature: its URL is the secret.
  const optional = format === "Slack";
  const key = await read("signingKey", optional);
  const signingKey = key.startsWith(BASE64_PREFIX)
    ? Buffer.from(key.slice(BASE64_PREFIX.length), "base64")
    : Buffer.from(key);
  if (signingKey.length > 0) return { url, signingKey };
  if (optional) return { url };
  throw refuse("InvalidWebhook", `The key signingKey of Secret "${secretName}" is empty. Give it a random text.`);
}
