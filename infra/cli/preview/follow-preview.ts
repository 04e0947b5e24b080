import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { KubeError } from "../../../shared/kube/kube-client.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import type { Preview, PreviewEndpoint } from "../../../shared/resources/operations/preview.ts";
import { POLL_MS, reread } from "../commands/run-operation.ts";
import type { Session } from "../session.ts";
import { withProgress } from "../terminal/progress.ts";

const NO_WORKER_MS = 20_000;
const OUTAGE_MS = 120_000;
const STATUS_LAG_MS = 10_000;

/** Shows the copy's progress until it is open. Undefined if the user gave up first. */
export function untilOpen(
  session: Session,
  created: Preview,
  signal: AbortSignal,
): Promise<{ endpoint: PreviewEndpoint; message: string } | undefined> {
  const { name } = created.metadata;
  return withProgress(async (progress) => {
    const started = Date.now();
    for (let seenAt = started; !signal.aborted; await sleep(POLL_MS)) {
      const preview = (await reread(session, created).catch((error: unknown) => {
        // A copy that is half built is worth waiting for through a restart of the API server.
        if ((error instanceof KubeError && error.status < 429) || Date.now() - seenAt > OUTAGE_MS) throw error;
        progress.update(messageOf(error));
      })) as Preview | undefined;
      if (!preview) continue;
      seenAt = Date.now();
      const { endpoint, message = "", reason = "Failed" } = preview.status ?? {};
      if (endpoint) return { endpoint, message };
      if (hasEnded(preview)) throw new Refusal(reason, `The copy did not open. ${message}`);
      if (message) progress.update(message);
      else if (seenAt - started > NO_WORKER_MS)
        progress.update(`No worker has taken up ${name} yet. \`${session.command("doctor")}\` looks for the cause.`);
    }
    return undefined;
  });
}

/** Why a copy that was open no longer answers. */
export async function untilEnded(session: Session, created: Preview): Promise<string> {
  const { name } = created.metadata;
  for (const deadline = Date.now() + STATUS_LAG_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    try {
      const preview = (await reread(session, created)) as Preview;
      if (hasEnded(preview)) return preview.status?.message ?? "";
    } catch (error) {
      return error instanceof KubeError && error.status === 410 ? `Preview ${name} was deleted.` : messageOf(error);
    }
  }
  return `The copy of Preview ${name} no longer answers.`;
}
