import { Refusal } from "../../../../shared/errors.ts";
import { isShuttingDown } from "../../engines/postgres/private-server.ts";
import { type Endpoint, loginOf } from "../../engines/postgres/session.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { withOldServer } from "../old-server.ts";
import { siteOf, type UpgradeInput } from "../site.ts";
import type { Seal } from "../volume/seal.ts";
import { Attempt, TIDY_MS } from "./attempt.ts";
import { discardCopy } from "./build-copy.ts";
import { resumePooler } from "./pgbouncer.ts";
import { unpublish } from "./publications.ts";
import { type OnlineInput, SourceChanged } from "./request.ts";

const BEGINNINGS = 3;

/**
 * Upgrades a copy, lets it follow the live server, and swaps it in. One task does all of it, so no task starts while the
 * database is down. Nothing is kept between attempts: the slots are temporary, and go with a task that is killed.
 */
export async function upgradeOnline(input: OnlineInput, context: AgentContext): Promise<Seal> {
  const site = siteOf(input, context);
  const live = { ...input.server, ...(await loginOf(input, context)) };
  const { pgbouncer } = input.online;
  if (pgbouncer) await resumePooler(pgbouncer, context);
  let cause = "";
  for (let beginning = 1; ; beginning++) {
    await dropPublications(live, context);
    await discardCopy(site);
    const attempt = new Attempt(site, input, context, cause);
    try {
      return await attempt.run(live);
    } catch (error) {
      // No worker has stopped the old server, so none may be there to do this either.
      if (pgbouncer && attempt.isFenced && !(await isShuttingDown(site.old))) await resumePooler(pgbouncer, context);
      // A worker does this too, but none may be running.
      await unpublish(live, AbortSignal.timeout(TIDY_MS)).catch(() => {});
      if (!attempt.isFenced) await discardCopy(site);
      if (!(error instanceof SourceChanged)) throw error;
      cause = ` It began again because ${error.message}.`;
      if (beginning < BEGINNINGS) continue;
      const what = `The copy was made ${BEGINNINGS} times, and each time the live server changed in a way that is not replicated. Last, ${error.message}.`;
      throw new Refusal("SourceChanged", `${what} Hold such changes back meanwhile, or upgrade without spec.online.`);
    }
  }
}

/** Takes from the old version what a failed online upgrade has left there. */
export function withdraw(input: UpgradeInput, context: AgentContext): Promise<void> {
  return withOldServer(input, context, (server) => dropPublications(server, context));
}

function dropPublications(server: Endpoint, { signal, report }: AgentContext): Promise<void> {
  return unpublish(server, signal, (holder) =>
    report({
      message: `Waiting for ${holder} to release its lock, so that the upgrade's publications can be dropped.`,
    }),
  );
}
