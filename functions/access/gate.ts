import { createHash, timingSafeEqual } from "node:crypto";
import { LRUCache } from "lru-cache";
import { Memo } from "../api/memo.ts";
import { Rejection } from "../api/rejection.ts";
import type { Caller } from "./caller.ts";
import { refuseCrossSite, tokenInCookie } from "./cookie.ts";
import { rateLimit, type Spend } from "./rate-limit.ts";
import type { Subject } from "./reviews.ts";

export interface GateOptions {
  /** Tokens that may do everything behind this gate. */
  ownTokens: (string | undefined)[];
  review(token: string): Promise<Subject | undefined>;
  rate: { perSecond: number; burst: number };
}

/** How long a review is cached, and so how long a revoked token or right still reads. Writes are always reviewed. */
const TRUST_MS = 10_000;
/** A refused list is cached longer, since someone with one namespace is refused a list in each of the others. */
const REFUSED_LIST_MS = 30_000;
const MOST_TOKENS = 10_000;
const ADMINISTRATOR: Caller = { user: "refloat:administrator", administrator: true, may: async () => true };

/** Turns tokens into callers, and limits how often each may call. */
export class Gate {
  readonly #review: GateOptions["review"];
  readonly #ownTokens: Buffer[];
  readonly #spend: Spend;
  /** Shared by all tokens that were never accepted, so that guesses neither load the API server nor shut others out. */
  readonly #spendUnknown = rateLimit({ perSecond: 10, burst: 100 });
  readonly #accepted = new LRUCache<string, true>({ max: MOST_TOKENS });
  readonly #subjects = new Memo<Subject | undefined>(() => TRUST_MS, MOST_TOKENS);
  readonly #verdicts = new Memo<{ allowed: boolean; lifeMs: number }>(({ lifeMs }) => lifeMs, 100_000);

  constructor({ ownTokens, review, rate }: GateOptions) {
    this.#review = review;
    this.#ownTokens = ownTokens.flatMap((token) => (token ? [digest(token)] : []));
    this.#spend = rateLimit(rate);
  }

  /** Identifies the caller by the request's Authorization header, or else its cookie. */
  async admit(request: Request, cost?: number): Promise<Caller> {
    const cookie = request.headers.has("authorization") ? undefined : tokenInCookie(request);
    if (cookie) refuseCrossSite(request);
    return this.admitToken(cookie ?? bearerToken(request), cost);
  }

  async admitToken(token: string | undefined, cost?: number): Promise<Caller> {
    if (!token) throw new Rejection(401, "Unauthorized", "Sign in, or send a token as Authorization: Bearer TOKEN.");
    const hash = digest(token);
    const own = this.#ownTokens.some((known) => timingSafeEqual(known, hash));
    const caller = own ? ADMINISTRATOR : await this.#reviewed(token, hash.toString("base64"));
    this.#spend(caller.user, cost);
    return caller;
  }

  async #reviewed(token: string, id: string): Promise<Caller> {
    const subject = await this.#subjects.get(id, async () => {
      if (!/^[!-~]+$/.test(token)) return undefined;
      if (!this.#accepted.has(id)) this.#spendUnknown("");
      return this.#review(token);
    });
    if (!subject) {
      this.#accepted.delete(id);
      const mend = 'It may have expired: make a new one, such as with "kubectl create token NAME".';
      throw new Rejection(401, "Unauthorized", `The token was not accepted. ${mend}`);
    }
    this.#accepted.set(id, true);
    const may: Caller["may"] = async (right) => {
      if (!["get", "list", "watch"].includes(right.verb)) return subject.allows(right);
      const verdict = await this.#verdicts.get(id + JSON.stringify(right), async () => {
        const allowed = await subject.allows(right);
        return { allowed, lifeMs: !allowed && right.verb === "list" ? REFUSED_LIST_MS : TRUST_MS };
      });
      return verdict.allowed;
    };
    return { user: subject.user, administrator: false, may };
  }
}

export function bearerToken({ headers }: Request): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
}

function digest(token: string): Buffer {
  return createHash("sha256").update(token).digest();
}
