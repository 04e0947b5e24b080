import { messageOf } from "../../../../shared/errors.ts";
import type { Session } from "../../engines/mysql/server/session.ts";
import type { Channel, ReplicationReport } from "../../protocol/member-settings.ts";
import type { ChannelState, Dialect, Offer } from "./dialects.ts";
import { SEED } from "./mariadb-position.ts";
import { probe, showSource } from "./probe.ts";

/** An applier that has stopped is started again after this many checks, in case its cause was mended. */
const LOOKS_BETWEEN_STARTS = 5;
const LOOKS_BEFORE_RETURN = 5;

export interface Look {
  session: Session;
  state: ChannelState | undefined;
  passwords: string[];
  /** A source that serves another history is passed over. */
  sourceHistory?: string;
  /** Called before the channel is made. It may throw. */
  beforeStart(offer: Offer): Promise<void>;
}

/** Keeps one channel on a source that serves. It returns to one of higher weight, as MySQL's own fail-over does. */
export class ChannelFollower {
  readonly channel: Channel;
  /** The source that the server was given. */
  offer: Offer | undefined;
  readonly #dialect: Dialect;
  #failures = 0;
  #looksStopped = 0;
  #looksWorking = 0;
  /** Doubles at each return to a preferred source, since a source may answer and yet lack the next transaction. */
  #looksBeforeReturn = LOOKS_BEFORE_RETURN;
  #problem: string | undefined;

  constructor(channel: Channel, dialect: Dialect) {
    this.channel = channel;
    this.#dialect = dialect;
  }

  /** A problem stays in the report until the channel is seen working. */
  async look(look: Look): Promise<ReplicationReport["channels"][number]> {
    const { name } = this.channel;
    const { state } = look;
    const offer = state && this.offer;
    try {
      if (offer && (await this.#check(look, offer, state))) {
        this.#problem = undefined;
        if (++this.#looksWorking % this.#looksBeforeReturn === 0) await this.#returnToHeavier(look, offer);
        return { name, followed: { source: showSource(offer.source) } };
      }
      if (!offer || this.#failures >= this.channel.sourceRetryCount) await this.#move(look, await this.#choose(look));
    } catch (error) {
      this.#problem = messageOf(error);
    }
    return { name, problem: this.#problem };
  }

  async #check(look: Look, offer: Offer, state: ChannelState): Promise<boolean> {
    const at = showSource(offer.source);
    const now = await this.#probe(look, offer.source).catch(messageOf);
    if (typeof now === "string" || !state.receiving) {
      this.#failures++;
      this.#problem =
        typeof now === "string" ? now : state.receiveError ? `${at}: ${state.receiveError}` : this.#problem;
      return false;
    }
    this.#failures = 0;
    // The server would need the new password only when it next connects, and fail then.
    if (now.password !== offer.password) await this.#move(look, now);
    if (state.applying) return true;
    this.#problem = `${at}: ${state.applyError ?? "its applier was stopped"}`;
    if (++this.#looksStopped % LOOKS_BETWEEN_STARTS === 0) await look.session.query(this.#dialect.start(state.name));
    return false;
  }

  /** The serving source with the highest weight. The one that has just failed comes last. */
  async #choose(look: Look): Promise<Offer> {
    const answers = await this.#probeAll(look, this.channel.sources);
    const offers = answers.filter((answer) => typeof answer !== "string");
    const offer = offers.find(({ source }) => source !== this.offer?.source) ?? offers[0];
    if (!offer) throw new Error(`No source serves. ${answers.join("; ")}`);
    return offer;
  }

  async #returnToHeavier(look: Look, current: Offer): Promise<void> {
    const { sources } = this.channel;
    const answers = await this.#probeAll(look, sources.slice(0, sources.indexOf(current.source)));
    const heavier = answers.find((answer) => typeof answer !== "string");
    if (!heavier) return;
    this.#looksBeforeReturn *= 2;
    await this.#move(look, heavier);
  }

  #probeAll(look: Look, sources: Offer["source"][]): Promise<(Offer | string)[]> {
    return Promise.all(sources.map((source) => this.#probe(look, source).catch(messageOf)));
  }

  async #probe(look: Look, source: Offer["source"]): Promise<Offer> {
    const offer = await probe(this.channel, source, look.passwords);
    if (!look.sourceHistory || offer.history === look.sourceHistory) return offer;
    // Once the other history's numbers had caught up, the server would carry on with it.
    if (source === this.offer?.source) await this.#remove(look);
    throw new Error(`${showSource(source)}: it has been restored, or is another cluster. ${SEED}`);
  }

  async #move(look: Look, offer: Offer): Promise<void> {
    await this.#remove(look);
    await look.beforeStart(offer);
    await look.session.query(this.#dialect.create(this.channel, offer));
    await look.session.query(this.#dialect.start(this.channel.name));
    this.offer = offer;
    this.#failures = 0;
    this.#looksWorking = 0;
  }

  async #remove(look: Look): Promise<void> {
    const { state } = look;
    look.state = undefined;
    if (state) for (const sql of this.#dialect.remove(state.name)) await look.session.query(sql);
  }
}
