import { setTimeout as sleep } from "node:timers/promises";
import { SYSTEM_USERS } from "../../../shared/engines/mysql/system-users.ts";
import { messageOf } from "../../../shared/errors.ts";
import { Session } from "../engines/mysql/server/session.ts";
import { type InEffect, REVISION_KEY } from "../protocol/member-settings.ts";
import type { MemberLog } from "./member-log.ts";
import type { Replicator } from "./replication/replicator.ts";
import type { Files } from "./start/mounted.ts";
import { applyPasswords, passwordsOf } from "./start/passwords.ts";
import { MEMBER_USER, type ServerSettings, SOCKET } from "./start/server-files.ts";
import { reloadTls, tlsMode } from "./start/tls-files.ts";

const CREDENTIALS_POLL_MS = 500;
const REPLICATION_POLL_MS = 2000;

export type Topic = keyof InEffect["problems"];
export type Mounts = Record<Topic, () => Promise<Files>>;

/** Keeps one run of the server in line with the mounted files. A failure is reported and tried again. */
export class Upkeep {
  readonly inEffect: InEffect;
  readonly #settings: ServerSettings;
  readonly #mounts: Mounts;
  readonly #log: MemberLog;
  readonly #replicator: Replicator;
  readonly #ended = new AbortController();
  readonly #sessions = new Map<Topic, Session>();
  #passwords: Files = {};
  #tls: Files;
  #begun = false;

  /** `tls` is what the server was started with. */
  constructor(settings: ServerSettings, mounts: Mounts, tls: Files, replicator: Replicator, log: MemberLog) {
    this.#settings = settings;
    this.#mounts = mounts;
    this.#tls = tls;
    this.#replicator = replicator;
    this.#log = log;
    const revision = settings.tls && tls[REVISION_KEY];
    this.inEffect = { tls: revision, encrypted: settings.tls === "all", problems: {} };
  }

  /** Resolves after a first pass, which must come before the member takes clients. */
  async begin(): Promise<void> {
    if (this.#begun) return;
    this.#begun = true;
    const credentials = async (): Promise<void> => {
      await this.#attempt("passwords", () => this.#followPasswords());
      await this.#attempt("tls", () => this.#followTls());
    };
    await credentials();
    void this.#repeat(CREDENTIALS_POLL_MS, credentials);
    // Replication has its own loop, so that a source that does not answer delays neither passwords nor TLS.
    void this.#repeat(REPLICATION_POLL_MS, () => this.#attempt("replication", () => this.#followReplication()));
  }

  end(): void {
    this.#ended.abort();
    for (const session of this.#sessions.values()) session.destroy();
    this.#sessions.clear();
  }

  async #followPasswords(): Promise<void> {
    const files = await this.#mounts.passwords();
    if (files === this.#passwords) return;
    this.#log.hide(SYSTEM_USERS.flatMap((user) => passwordsOf(files, user)));
    const before = this.#passwords;
    // After a failure, nothing is known of any account.
    this.#passwords = {};
    await applyPasswords(await this.#session("passwords"), this.#settings.installation.flavour.vendor, files, before);
    this.#passwords = files;
    this.inEffect.passwords = files[REVISION_KEY] ?? "";
  }

  async #followTls(): Promise<void> {
    const files = await this.#mounts.tls();
    // Only a restart turns TLS on or off.
    if (files === this.#tls || !this.#settings.tls || !tlsMode(files)) return;
    await reloadTls(await this.#session("tls"), this.#settings.installation.flavour, this.#settings.tls, files);
    this.#tls = files;
    this.inEffect.tls = files[REVISION_KEY];
  }

  async #followReplication(): Promise<void> {
    const files = await this.#mounts.replication();
    if (files[REVISION_KEY] === undefined) return;
    const passwords = passwordsOf(await this.#mounts.passwords(), "replication");
    this.inEffect.replication = await this.#replicator.follow(await this.#session("replication"), files, passwords);
  }

  /** A session whose statements are not logged or replicated. */
  async #session(topic: Topic): Promise<Session> {
    const kept = this.#sessions.get(topic);
    if (kept) {
      // The server closes a session that has been idle for long.
      const isAlive = await kept.query("DO 1").catch(() => undefined);
      if (isAlive) return kept;
      kept.destroy();
    }
    this.#ended.signal.throwIfAborted();
    const login = { socketPath: SOCKET, user: MEMBER_USER, password: this.#settings.memberPassword };
    const session = await Session.open(login);
    this.#sessions.set(topic, session);
    await session.query("SET SESSION wsrep_on = OFF, sql_log_bin = 0");
    return session;
  }

  async #attempt(topic: Topic, step: () => Promise<void>): Promise<void> {
    try {
      await step();
      this.inEffect.problems[topic] = undefined;
    } catch (error) {
      this.inEffect.problems[topic] = this.#log.redact(messageOf(error));
      this.#sessions.get(topic)?.destroy();
      this.#sessions.delete(topic);
    }
  }

  async #repeat(intervalMs: number, pass: () => Promise<void>): Promise<void> {
    const { signal } = this.#ended;
    while (!signal.aborted) {
      await pass();
      await sleep(intervalMs, undefined, { signal }).catch(() => {});
    }
  }
}
