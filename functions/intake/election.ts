import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../../shared/errors.ts";
import { isConflict, type KubeClient, type ObjectName } from "../../shared/kube/kube-client.ts";
import { type Lease, leaseKind, leaseTime } from "../../shared/resources/core.ts";

export interface ElectionOptions {
  kube: KubeClient;
  log: Logger;
  lease: ObjectName;
  /** How long the others wait after the last renewal that they saw. */
  leaseSeconds: number;
  onChange(leading: boolean): void;
  /** What the leader puts on the Lease with each renewal. */
  annotations?(): Promise<Record<string, string>>;
}

/** Elects one replica by a Lease. Two leaders for a moment do no harm, since their keys merge. */
export class Election {
  readonly #options: ElectionOptions;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #stop = new AbortController();
  readonly #ended: Promise<void>;
  /** The Lease's last version and when it was seen, by this process's clock, since the nodes' clocks may disagree. */
  #seen = { resourceVersion: "", at: 0 };
  #renewedAt = 0;
  #leading = false;
  #problem: string | undefined = "The election has not been held yet";

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#ended = this.#run();
  }

  problem(): string | undefined {
    return this.#problem;
  }

  /** Gives the Lease up, so that a standby need not wait for it to run out. */
  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#ended;
    if (!this.#leading) return;
    this.#setLeading(false);
    const { kube, lease: id, log } = this.#options;
    try {
      const lease = await kube.get(leaseKind, id);
      if (lease?.spec?.holderIdentity === this.#identity) await this.#write(lease, { holderIdentity: null });
    } catch (error) {
      log.warn(`Cannot release Lease ${id.name}: ${messageOf(error)}`);
    }
  }

  async #run(): Promise<void> {
    const { leaseSeconds, lease, log } = this.#options;
    const { signal } = this.#stop;
    while (!signal.aborted) {
      try {
        this.#setLeading(await this.#claim());
        this.#problem = undefined;
      } catch (error) {
        const problem = isConflict(error) ? undefined : `Cannot take part in Lease ${lease.name}: ${messageOf(error)}`;
        if (problem && problem !== this.#problem) log.warn(problem);
        this.#problem = problem;
        if (performance.now() - this.#renewedAt > leaseSeconds * 1000) this.#setLeading(false);
      }
      await sleep((leaseSeconds * 1000) / 5, undefined, { signal }).catch(() => undefined);
    }
  }

  async #claim(): Promise<boolean> {
    const { kube, lease: id, leaseSeconds } = this.#options;
    const lease = await kube.get(leaseKind, id);
    const renewing = lease?.spec?.holderIdentity === this.#identity;
    if (lease && !renewing && this.#isHeld(lease)) return false;
    const now = leaseTime(new Date());
    const acquireTime = renewing ? lease.spec?.acquireTime : now;
    const spec = { holderIdentity: this.#identity, leaseDurationSeconds: leaseSeconds, acquireTime, renewTime: now };
    const annotations = await this.#options.annotations?.();
    if (lease) await this.#write(lease, spec, annotations);
    else await kube.create(leaseKind, { metadata: { ...id, annotations }, spec });
    this.#renewedAt = performance.now();
    return true;
  }

  #isHeld({ metadata: { resourceVersion }, spec }: Lease): boolean {
    if (resourceVersion !== this.#seen.resourceVersion) this.#seen = { resourceVersion, at: performance.now() };
    const seconds = spec?.leaseDurationSeconds ?? this.#options.leaseSeconds;
    return Boolean(spec?.holderIdentity) && performance.now() - this.#seen.at < seconds * 1000;
  }

  async #write({ metadata }: Lease, spec: object, annotations?: Record<string, string>): Promise<void> {
    await this.#options.kube.patch(leaseKind, metadata, {
      metadata: { resourceVersion: metadata.resourceVersion, annotations },
      spec,
    });
  }

  #setLeading(leading: boolean): void {
    if (leading === this.#leading) return;
    this.#leading = leading;
    this.#options.log.info(leading ? "Elected as the watcher" : "No longer the watcher");
    this.#options.onChange(leading);
  }
}
