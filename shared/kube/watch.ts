import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../errors.ts";
import { backoffMs } from "../time/backoff.ts";
import { type Kind, KubeError, type KubeObject, type ListOptions } from "./kube-client.ts";
import { collectionPath, listPages } from "./rest-client.ts";
import type { Transport } from "./transport.ts";

export interface WatchOptions<T> extends ListOptions {
  log: Logger;
  /**
   * Called with every object of a list, and with each one that is added, changed (from `previous`) or deleted.
   * In a list that nobody asked for, an object that has not changed is its own `previous`. `isNew` marks
   * one that was added while it watched.
   */
  onObject(object: T, previous?: T, isNew?: boolean): void;
  /** Cuts each object down to what is needed of it, before it is kept or told of. */
  slim?(object: T): T;
  /** How often to list again. */
  resyncMs: number;
  /** A connection that is silent for so long is taken for dead. Bookmarks come about once a minute. */
  idleMs?: number;
}

export interface Watch {
  /** Each object as last seen. */
  objects(): KubeObject[];
  /** Lists again now. */
  resync(): void;
  /** Why it is not following its objects; undefined while it is, or while their CRD is not installed. */
  problem(): string | undefined;
  stop(): void;
}

export interface Watcher {
  /** Follows a kind until stopped, through every fault. */
  watch<T extends KubeObject>(kind: Kind<T>, options: WatchOptions<T>): Watch;
}

type WatchEvent<T> =
  | { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: T }
  | { type: "ERROR"; object: { code: number; message: string } };

const STATES = { ADDED: "added", MODIFIED: "present", DELETED: "deleted" } as const;
const DEFAULT_IDLE_MS = 90_000;
const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 10_000;
/** A connection that ends sooner counts as a failure, so that a server that hangs up at once is not hammered. */
const STEADY_MS = 1000;

export class ListWatch<T extends KubeObject> implements Watch {
  readonly #transport: Transport;
  readonly #kind: Kind<T>;
  readonly #options: WatchOptions<T>;
  readonly #log: Logger;
  readonly #resyncTimer: NodeJS.Timeout;
  /** Each object as last seen, to tell of those that are deleted while no connection is open. */
  readonly #known = new Map<string, T>();
  #interrupt = new AbortController();
  #mustList = true;
  #asked = false;
  #resourceVersion = "";
  #problem: string | undefined = "not listed yet";
  #notInstalled = false;
  #stopped = false;

  constructor(transport: Transport, kind: Kind<T>, options: WatchOptions<T>) {
    this.#transport = transport;
    this.#kind = kind;
    this.#options = options;
    this.#log = options.log.child({ kind: kind.kind, namespace: options.namespace });
    this.#resyncTimer = setInterval(() => this.#listAgain(), options.resyncMs);
    void this.#run();
  }

  objects(): T[] {
    return [...this.#known.values()];
  }

  resync(): void {
    this.#asked = true;
    this.#listAgain();
  }

  problem(): string | undefined {
    return this.#problem && `${this.#kind.kind}: ${this.#problem}`;
  }

  stop(): void {
    this.#stopped = true;
    clearInterval(this.#resyncTimer);
    this.#interrupt.abort();
  }

  #listAgain(): void {
    this.#mustList = true;
    this.#interrupt.abort();
  }

  async #run(): Promise<void> {
    let failures = 0;
    while (!this.#stopped) {
      this.#interrupt = new AbortController();
      const { signal } = this.#interrupt;
      let followedSince = Number.POSITIVE_INFINITY;
      try {
        if (this.#mustList) await this.#list();
        await this.#follow(signal, () => {
          followedSince = performance.now();
        });
      } catch (error) {
        this.#noteFailure(error, signal.aborted);
      }
      failures = performance.now() - followedSince > STEADY_MS ? 0 : failures + 1;
      if (failures === 0) continue;
      await sleep(backoffMs(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS), undefined, { signal }).catch(() => {
        failures = 0;
      });
    }
  }

  async #list(): Promise<void> {
    // Cleared first, so that a resync asked for during this list causes another.
    this.#mustList = false;
    const asked = this.#asked;
    this.#asked = false;
    const unseen = new Map(this.#known);
    try {
      for await (const page of listPages(this.#transport, this.#kind, this.#options)) {
        for (const object of page.items) {
          const known = unseen.get(idOf(object));
          unseen.delete(idOf(object));
          // The known copy stays, so that a large list leaves only short-lived garbage.
          if (known?.metadata.resourceVersion !== object.metadata.resourceVersion) this.#tell(object, "present");
          else if (!this.#stopped) this.#options.onObject(known, asked ? undefined : known);
        }
        this.#resourceVersion = page.metadata.resourceVersion;
      }
    } catch (error) {
      this.#mustList = true;
      this.#asked ||= asked;
      throw error;
    }
    for (const object of unseen.values()) this.#tell(object, "deleted");
    if (this.#notInstalled) this.#log.info(`The CRD of ${this.#kind.kind} is now installed`);
    this.#notInstalled = false;
  }

  async #follow(interrupt: AbortSignal, onOpen: () => void): Promise<void> {
    if (interrupt.aborted) return;
    const { namespace, labelSelector, fieldSelector, idleMs = DEFAULT_IDLE_MS } = this.#options;
    const connection = new AbortController();
    const hangUp = (): void => connection.abort();
    const idle = setTimeout(hangUp, idleMs);
    interrupt.addEventListener("abort", hangUp);
    const resourceVersion = this.#resourceVersion;
    const query = { watch: true, allowWatchBookmarks: true, resourceVersion, labelSelector, fieldSelector };
    let opened = false;
    try {
      const path = collectionPath(this.#kind, namespace);
      const response = await this.#transport.open({ method: "GET", path, query }, connection.signal);
      opened = true;
      this.#problem = undefined;
      onOpen();
      let partial = "";
      for await (const chunk of response.setEncoding("utf8")) {
        idle.refresh();
        const lines = (partial + chunk).split("\n");
        partial = lines.pop() ?? "";
        for (const line of lines) this.#take(JSON.parse(line));
      }
    } catch (error) {
      if (!connection.signal.aborted) throw error;
      if (!opened) throw new Error(`The API server gave no answer within ${idleMs / 1000} s`);
    } finally {
      clearTimeout(idle);
      interrupt.removeEventListener("abort", hangUp);
    }
  }

  #take(event: WatchEvent<T>): void {
    if (event.type === "ERROR") {
      // Whatever the error, the position that it came at cannot be trusted to work again.
      this.#mustList = true;
      throw new KubeError(event.object.code, event.object.message);
    }
    const previous = event.type === "MODIFIED" ? this.#known.get(idOf(event.object)) : undefined;
    if (event.type !== "BOOKMARK") this.#tell(event.object, STATES[event.type], previous);
    this.#resourceVersion = event.object.metadata.resourceVersion;
  }

  #tell(whole: T, state: "added" | "present" | "deleted", previous?: T): void {
    if (this.#stopped) return;
    const object = this.#options.slim?.(whole) ?? whole;
    if (state === "deleted") this.#known.delete(idOf(object));
    else this.#known.set(idOf(object), withoutManagedFields(object));
    this.#options.onObject(object, previous, state === "added");
  }

  #noteFailure(error: unknown, interrupted: boolean): void {
    if (this.#stopped) return;
    const status = error instanceof KubeError ? error.status : undefined;
    if (status === 404 || status === 410) this.#mustList = true;
    if (status === 410) {
      this.#log.debug("The watch's position has expired; listing again");
    } else if (status === 404) {
      if (!this.#notInstalled) this.#log.warn(`The CRD of ${this.#kind.kind} is not installed; waiting for it`);
      this.#notInstalled = true;
      this.#problem = undefined;
      for (const object of this.#known.values()) this.#tell(object, "deleted");
    } else if (!interrupted) {
      const problem = messageOf(error);
      if (problem !== this.#problem) this.#log.warn(`Cannot watch ${this.#kind.kind}; retrying: ${problem}`);
      this.#problem = problem;
    }
  }
}

function idOf({ metadata }: KubeObject): string {
  return `${metadata.namespace}/${metadata.name}`;
}

/** `managedFields` are often half of an object's size. */
function withoutManagedFields<T extends KubeObject>(object: T): T {
  return { ...object, metadata: { ...object.metadata, managedFields: undefined } };
}
