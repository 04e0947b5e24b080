import { Refusal } from "../../../shared/errors.ts";
import { kubeTime } from "../../../shared/format.ts";
import { isConflict } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import type { Reconcile } from "../../../shared/queue/work-key.ts";
import { type BackupPolicy, backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import type { Alert, Webhook, WebhookState } from "../../../shared/resources/policy/notifications.ts";
import type { Settings } from "../../../shared/settings.ts";
import { backoffMs } from "../../../shared/time/backoff.ts";
import { Run, type Services, type Wiring } from "../../runtime/run.ts";
import { findDestination } from "./destination.ts";
import { payloadOf, signed } from "./payload.ts";
import { post } from "./post.ts";
import { webhooksOf } from "./raise.ts";

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 300_000;
const MOST_CONFLICTS = 20;

/** Sends each webhook of a policy its oldest pending alert. The status write triggers the run for the next alert. */
export function alert(services: Services, { settings }: Wiring): Reconcile {
  return async (key) => {
    const policy = await services.kube.get(backupPolicyKind, key);
    // After an edit, the protection workflow first sorts out which alerts still belong here.
    if (!policy || policy.status?.observedGeneration !== policy.metadata.generation) return {};
    const pauses = await Promise.all(webhooksOf(policy).map((webhook) => deliver(services, settings, policy, webhook)));
    const waiting = pauses.filter((pause) => pause !== undefined);
    return waiting.length > 0 ? { recheckMs: Math.min(...waiting) } : {};
  };
}

/** Returns how long the webhook's next try must wait. */
async function deliver(
  services: Services,
  settings: Settings,
  policy: BackupPolicy,
  webhook: Webhook,
): Promise<number | undefined> {
  const state = policy.status?.notifications?.find(({ name }) => name === webhook.name);
  const next = state?.pending[0];
  if (!next) return undefined;
  const early = Date.parse(state.retry?.at ?? "") - Date.now();
  if (early > 0 && early <= LONGEST_PAUSE_MS) return early;

  const cause = await send(services, settings, { policy, webhook, alert: next });
  if (!cause) {
    await record(services, policy, webhook, (current) => ({
      ...current,
      pending: current.pending.filter(({ id }) => id !== next.id),
      lastDelivery: kubeTime(new Date()),
      retry: undefined,
    }));
    return undefined;
  }
  const failures = (state.retry?.failures ?? 0) + 1;
  const pauseMs = backoffMs(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
  const retry = { failures, at: new Date(Date.now() + pauseMs).toISOString(), cause };
  await record(services, policy, webhook, (current) => ({ ...current, retry }));
  if (cause !== state.retry?.cause) {
    const message = `Webhook ${webhook.name} did not take an alert, which is tried again. ${cause}`;
    await new Run(services, backupPolicyKind, policy).event({ type: "Warning", reason: "AlertNotDelivered", message });
  }
  return pauseMs;
}

/** Returns why the alert was not delivered. */
async function send(
  { kube }: Services,
  { webhookHosts }: Settings,
  { policy, webhook, alert }: { policy: BackupPolicy; webhook: Webhook; alert: Alert },
): Promise<string | undefined> {
  try {
    const { url, signingKey } = await findDestination(
      webhook,
      secretReader(kube, policy.metadata.namespace),
      webhookHosts,
    );
    const payload = payloadOf(alert, policy, webhook.format);
    return await post(url, signingKey ? signed(payload, alert.id, signingKey, Date.now()) : payload);
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}

/** Updates a webhook's state. Conflicts are retried here, since running the key again would resend the alert. */
async function record(
  services: Services,
  { metadata }: BackupPolicy,
  { name }: Webhook,
  change: (state: WebhookState) => WebhookState,
): Promise<void> {
  for (let conflicts = 0; ; conflicts++) {
    const policy = await services.kube.get(backupPolicyKind, metadata);
    if (policy?.metadata.uid !== metadata.uid) return;
    const notifications = policy.status?.notifications?.map((state) => (state.name === name ? change(state) : state));
    try {
      await new Run(services, backupPolicyKind, policy).setStatus({ ...policy.status, notifications });
      return;
    } catch (error) {
      if (!isConflict(error) || conflicts === MOST_CONFLICTS) throw error;
    }
  }
}
