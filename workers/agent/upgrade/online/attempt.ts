import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { Refusal } from "../../../../shared/errors.ts";
import { abridged, formatBytes } from "../../../../shared/format.ts";
import type { Comparison } from "../../../../shared/resources/operations/upgrade.ts";
import { withPrivateServer } from "../../engines/postgres/private-server.ts";
import type { Endpoint } from "../../engines/postgres/session.ts";
import { refuseBlockers } from "../../protocol/findings.ts";
import type { AgentContext, FollowReport } from "../../protocol/protocol.ts";
import { requirePrimary } from "../checks/check-contents.ts";
import type { Site } from "../site.ts";
import { bringHome } from "../snapshot/restore-snapshot.ts";
import { type Seal, sealStagedFolder } from "../volume/seal.ts";
import { readAllowance } from "./allow-swap.ts";
import { buildCopy } from "./build-copy.ts";
import { checkPublishing } from "./check-online.ts";
import { anyCopy, cutOver, untilShuttingDown } from "./cut-over.ts";
import { Links } from "./links.ts";
import { Patrol } from "./patrol.ts";
import { type OnlineInput, SourceChanged } from "./request.ts";
import { Source } from "./source.ts";
import { dropOwner, unsubscribe, withFollower } from "./subscribe.ts";
import { resumeIn, resumeSubscriptions } from "./suspend.ts";
import { swap } from "./swap.ts";
import { type Bounded, Sync } from "./sync.ts";

/** The classes of SQLSTATE that the data or the schema cause, and that another copy would meet again. */
const LASTING = /^(0A|22|23|2F|38|39|42|54|P0)/;
export const TIDY_MS = 20_000;
/** A worker looks closely once it has seen that the fence is near. */
const NOTICE_MS = 300;

/** One copy, from the publications to the swap. */
export class Attempt {
  /** A worker may stop the old server from here on. */
  isFenced = false;
  readonly #site: Site;
  readonly #input: OnlineInput;
  readonly #context: AgentContext;
  readonly #ending = new AbortController();
  #stage: FollowReport["stage"] = "copying";
  #comparison?: Comparison;
  #patrol?: Patrol;

  constructor(site: Site, input: OnlineInput, context: AgentContext, cause: string) {
    this.#site = site;
    this.#input = input;
    const signal = AbortSignal.any([context.signal, this.#ending.signal]);
    setMaxListeners(0, signal);
    const report: AgentContext["report"] = ({ message }) => {
      const follow = { stage: this.#stage, lagBytes: this.#patrol?.lagBytes, comparison: this.#comparison };
      context.report({ message: message + cause, follow });
    };
    this.#context = { ...context, signal, report };
  }

  async run(live: Endpoint): Promise<Seal> {
    const { signal } = this.#context;
    try {
      await requirePrimary(live);
      refuseBlockers(await checkPublishing(live));
      const source = await Source.open(live, this.#site.old, new Links(signal), this.#input.id);
      return await this.#upgrade(source).catch(async (error) => {
        throw await this.#causeOf(signal.aborted ? signal.reason : error, source);
      });
    } finally {
      this.#ending.abort();
    }
  }

  /** DDL often shows first as some other failure. */
  async #causeOf(error: unknown, source: Source): Promise<unknown> {
    if (this.isFenced || error instanceof SourceChanged) return error;
    this.#ending.abort();
    const links = new Links(AbortSignal.timeout(TIDY_MS));
    const change = await links
      .with(source.endpoint, "postgres", (link) => source.requireUnchanged(link, links))
      .catch((found) => found);
    if (change instanceof SourceChanged) return change;
    if (!(error instanceof pg.DatabaseError) || !LASTING.test(error.code ?? "")) return error;
    const cause = abridged([error.message, error.where?.replace(/, line .*/s, "")].filter(Boolean).join(", in "), 600);
    return new Refusal(
      "NotReplicable",
      `The copy cannot take the live server's data: ${cause}. Mend that, or upgrade without spec.online.`,
    );
  }

  async #upgrade(source: Source): Promise<Seal> {
    const [site, input, context] = [this.#site, this.#input, this.#context];
    const { signal, report } = context;
    const abort = (cause: unknown): void => void (this.isFenced || this.#ending.abort(cause));
    report({ message: "Publishing the tables." });
    await this.#bounded("a lock on the tables, to publish them", (say) =>
      source.publish((holder) => say(`${holder} to release its lock, so that the tables can be published`)),
    );
    const patrol = await Patrol.of(source, input.online);
    this.#patrol = patrol;
    patrol.run().catch(abort);
    await this.#bounded("open transactions to end", async (say) => {
      await source.awaitTransactions((open) => say(`${open} to end`));
      await source.makeSlots();
    });
    const built = await buildCopy(site, source, input, context);

    const { mark, origins, stopping } = await withFollower(site, source, built, abort, async (copy) => {
      const sync = new Sync(source, copy, built.updated, this.#bounded);
      const compare = async (): Promise<void> => {
        await sync.catchUp();
        report({ message: "Comparing every table's rows." });
        this.#comparison = await sync.compare();
      };
      await compare();
      this.#stage = "following";
      const isAllowed = await readAllowance(site);
      for (; !(await readAllowance(site)); await sleep(100, undefined, { signal }))
        report({ message: `The copy follows the live server, ${formatBytes(patrol.lagBytes ?? 0)} behind.` });

      // After a hold, much of what the copy has is newer than the comparison.
      if (!isAllowed && (await readAllowance(site))?.wasHeld) await compare();
      report({ message: "Carrying over what is not replicated." });
      const onNear = async (isNear: boolean): Promise<void> => {
        this.#stage = isNear ? "closing" : "following";
        if (!isNear) return;
        report({ message: "Fencing the clients out." });
        await sleep(NOTICE_MS, undefined, { signal });
      };
      return cutOver({ source, sync, patrol, input, context }, onNear, async ({ fence, pairs, ...cut }) => {
        for (const relay of source.relays) relay.close();
        this.isFenced = true;
        this.#stage = "fenced";
        report({ message: "The copy has the last commit." });
        const stopping = untilShuttingDown(source, fence).finally(() => {
          fence.open();
          source.links.closeAll(source.endpoint);
        });
        stopping.catch(() => {});
        await Promise.all(
          [...pairs].map(async ([{ name, relay }, pair]) => {
            if (relay) await unsubscribe(pair.copy.query);
            await resumeIn(pair.copy.query, name, built.suspended);
          }),
        );
        await dropOwner(anyCopy(pairs).query);
        return { ...cut, stopping };
      });
    });
    if (origins.length + built.suspended.subscriptions.length > 0) {
      await withPrivateServer(site.staged, { login: built.login, signal }, (copy) =>
        resumeSubscriptions(copy, built.suspended, origins),
      );
    }
    await bringHome(site, site.staged);
    const seal = await sealStagedFolder(site, built.tally);
    await stopping;
    await swap(site, input, mark, signal);
    return seal;
  }

  readonly #bounded: Bounded = async (first, work) => {
    const { catchUpSeconds } = this.#input.online;
    const since = performance.now();
    let what = first;
    const ticks = setInterval(() => {
      const lag = what.includes("catch up") && this.#patrol?.lagBytes;
      const waiting = `${what}${lag ? `, which is ${formatBytes(lag)} behind` : ""}`;
      if (performance.now() - since < catchUpSeconds * 1000)
        return this.#context.report({ message: `Waiting for ${waiting}.` });
      const mend = "Raise spec.online.catchUpTimeout, try again at a quieter time, or upgrade without spec.online.";
      this.#ending.abort(
        new Refusal("CatchUpTimeout", `The upgrade waited ${catchUpSeconds} s for ${waiting}. ${mend}`),
      );
    }, 1000);
    const say = (awaited: string): void => {
      what = awaited;
    };
    return work(say).finally(() => clearInterval(ticks));
  };
}
