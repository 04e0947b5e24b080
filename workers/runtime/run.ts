import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { Database } from "../../shared/database/database.ts";
import { kindOfDatabase, rereadDatabase } from "../../shared/database/kinds.ts";
import { type EventNote, recordEvent } from "../../shared/kube/events.ts";
import type { Kind, KubeClient, KubeObject } from "../../shared/kube/kube-client.ts";
import { readingOnce } from "../../shared/kube/read-once.ts";
import type { Queues } from "../../shared/queue/queues.ts";
import type { Wake } from "../../shared/queue/work-key.ts";
import type { Settings } from "../../shared/settings.ts";
import type { Hosts } from "../hosts/hosts.ts";
import type { Platform } from "../platform/platform.ts";

/** Where tasks run, and who runs the databases. */
export interface Seams {
  platform: Platform;
  hosts: Hosts;
}

/** The collaborators that every workflow is given. */
export interface Services extends Seams {
  kube: KubeClient;
  log: Logger;
  enqueue(wake: Wake): Promise<void>;
  /**
   * Another operator runs the database, and `kube` writes nothing to its objects but `spec.pause`.
   * Refloat still `archives` its logs, unless its kind is switched off.
   */
  besideOperator?: { archives: boolean };
}

/** Services for one run, in which the workflow, the platform and the hosts share one read of each such object. */
export function sharingReads(services: Services, kinds: readonly Kind[]): Services {
  const kube = readingOnce(services.kube, kinds);
  const { platform, hosts } = services;
  return { ...services, kube, platform: platform.through?.(kube) ?? platform, hosts: hosts.through?.(kube) ?? hosts };
}

/** What only a few workflows need of the process that runs them. */
export interface Wiring {
  settings: Settings;
  queues: Pick<Queues, "setTicks">;
}

/**
 * One run over one object. Every write carries the `resourceVersion` last seen, so a worker
 * that was frozen and replaced gets a conflict instead of overwriting newer work.
 */
export class Run<T extends KubeObject> {
  readonly services: Services;
  readonly kind: Kind<T>;
  object: T;

  constructor(services: Services, kind: Kind<T>, object: T) {
    this.services = services;
    this.kind = kind;
    this.object = object;
  }

  /** Writes nothing, and returns false, if the status is already so. */
  async setStatus(status: T["status"]): Promise<boolean> {
    const before = this.object;
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(status)), before.status)) return false;
    this.object = await this.services.kube.replaceStatus(this.kind, { ...before, status });
    return this.object.metadata.resourceVersion !== before.metadata.resourceVersion;
  }

  async patchMetadata(change: { annotations?: Record<string, string | null>; finalizers?: string[] }): Promise<void> {
    const { metadata } = this.object;
    this.object = await this.services.kube.patch(this.kind, metadata, {
      metadata: { ...change, resourceVersion: metadata.resourceVersion },
    });
  }

  async event(note: EventNote): Promise<void> {
    const { kind, metadata } = this.object;
    this.services.log.info(
      { kind, namespace: metadata.namespace, name: metadata.name, reason: note.reason },
      note.message,
    );
    await recordEvent(this.services.kube, this.object, note, this.services.log);
  }
}

/** A run over a database's own object. */
export class DatabaseRun extends Run<KubeObject> {
  readonly #asRead: Database;

  constructor(services: Services, database: Database) {
    super(services, kindOfDatabase(database) as Kind, database.source);
    this.#asRead = database;
  }

  get database(): Database {
    return rereadDatabase(this.#asRead, this.object);
  }
}
