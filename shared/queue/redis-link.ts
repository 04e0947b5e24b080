import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { Redis, type RedisOptions } from "ioredis";
import type { Logger } from "pino";
import { messageOf, Refusal } from "../errors.ts";
import { backoffMs } from "../time/backoff.ts";
import type { RedisSettings } from "./redis-url.ts";

const CONNECT_MS = 3000;
/** Longer than BullMQ's longest blocking read, which is 10 s. */
const SILENCE_MS = 12_000;
const MARKER_CHECK_MS = 500;
const MARKER_SECONDS = 60;

/** A connection that reconnects for ever, and logs each outage once. */
export class RedisLink {
  readonly client: Redis;
  readonly #log: Logger;
  #lastError: string | undefined;
  #markerTimer: NodeJS.Timeout | undefined;

  constructor(settings: RedisSettings, log: Logger) {
    this.#log = log;
    this.client = new Redis(redisOptions(settings));
    // Every queue and every consumer listens on this one connection.
    this.client.setMaxListeners(100);
    this.client.on("error", (error) => {
      if (this.#lastError === undefined) log.warn(`Cannot reach Redis; retrying: ${messageOf(error)}`);
      this.#lastError = messageOf(error);
    });
    this.client.on("ready", () => {
      if (this.#lastError !== undefined) log.info("Redis answers again");
      this.#lastError = undefined;
    });
  }

  /** Waits for the first try to connect, whichever way it ends. */
  async settled(): Promise<void> {
    await once(this.client, "ready", { signal: AbortSignal.timeout(CONNECT_MS) }).catch(() => undefined);
  }

  problem(): string | undefined {
    return this.client.status === "ready" ? undefined : `Cannot reach Redis: ${this.#lastError ?? "not connected"}`;
  }

  /**
   * Calls back when jobs may have been lost. Emptying Redis closes no connection, so a marker key is watched.
   * A server that restarts or fails over may keep the marker and lose newer writes, so a new connection counts too.
   */
  async onLoss(prefix: string, lost: () => void): Promise<void> {
    const marker = `${prefix}:marker:${randomUUID()}`;

    let reconnected = false;
    let checking = false;
    const check = async (report: () => void): Promise<void> => {
      if (checking || this.problem()) return;
      checking = true;
      try {
        const kept = await this.client.expire(marker, MARKER_SECONDS);
        if (!kept) await this.client.set(marker, "", "EX", MARKER_SECONDS);
        if (reconnected || !kept) report();
        reconnected = false;
      } catch (error) {
        this.#log.debug(`Cannot check whether Redis was emptied: ${messageOf(error)}`);
      } finally {
        checking = false;
      }
    };
    this.client.on("ready", () => {
      reconnected = true;
    });
    await check(() => undefined);
    this.#markerTimer = setInterval(check, MARKER_CHECK_MS, lost);
  }

  close(): void {
    clearInterval(this.#markerTimer);
    this.client.disconnect();
  }
}

function redisOptions(settings: RedisSettings): RedisOptions & { replyMapping?: undefined } {
  const { hosts, sentinelName, sentinelPassword, db, username, password } = settings;
  const retryStrategy = (failures: number): number => backoffMs(failures, 100, 1000);
  const tls = settings.tls ? { ca: readCa(settings.caFile) } : undefined;
  const options = {
    db,
    username,
    password,
    retryStrategy,
    connectTimeout: CONNECT_MS,
    // A pod that is deleted may never close its connections.
    socketTimeout: SILENCE_MS,
    maxRetriesPerRequest: null,
    // After a fail-over the old primary answers, but as a replica. 2 also sends the command again.
    reconnectOnError: (error: Error) => (error.message.includes("READONLY") ? 2 : false),
  } as const;
  if (sentinelName) {
    const sentinel = { sentinels: hosts, name: sentinelName, sentinelPassword, sentinelRetryStrategy: retryStrategy };
    const secured = { tls, sentinelTLS: tls, enableTLSForSentinelMode: settings.tls };
    return { ...options, ...sentinel, ...secured, sentinelCommandTimeout: CONNECT_MS, failoverDetector: true };
  }
  const [server] = hosts;
  // Hosted servers behind one address tell tenants apart by the TLS server name, and Node sends none unasked.
  const servername = server && !isIP(server.host) ? server.host : undefined;
  return { ...options, ...server, tls: tls && { ...tls, servername } };
}

function readCa(file: string | undefined): Buffer | undefined {
  try {
    return file ? readFileSync(file) : undefined;
  } catch (error) {
    throw new Refusal("BadSetting", `Cannot read REFLOAT_REDIS_CA_FILE: ${messageOf(error)}. Set it to a PEM file.`);
  }
}
