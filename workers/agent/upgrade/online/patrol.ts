import { setTimeout as sleep } from "node:timers/promises";
import { formatLsn, parseLsn } from "../../../../shared/engines/postgres/lsn.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { formatBytes } from "../../../../shared/format.ts";
import { freeBytes } from "../../files/free-space.ts";
import { externalFoldersOf, walOf } from "../volume/external-folders.ts";
import { onlyRow } from "./links.ts";
import type { OnlineOptions } from "./request.ts";
import type { Source } from "./source.ts";

/** The upgrade gives up, and frees what it holds, when a volume has less room than this. */
export const RESERVE_BYTES = 256 * 2 ** 20;
const EVERY_MS = 500;
/** An application that makes temporary tables touches the catalogs all the time. Looking at them gets this share of it. */
const SHARE_FOR_SCHEMAS = 0.1;

const STANDING = `SELECT pg_current_wal_flush_lsn()::text AS flushed, bool_or(wal_status = 'lost') AS "isLost",
    max(pg_current_wal_flush_lsn() - restart_lsn)::float8 AS held
  FROM pg_replication_slots WHERE starts_with(slot_name, $1)`;

/** Looks after the live server all along: it bounds the WAL and the room that the upgrade takes, and notices DDL early. */
export class Patrol {
  /** How much of the live server's WAL the copy has yet to apply. Undefined until it follows. */
  lagBytes?: number;
  readonly #source: Source;
  readonly #volumes: string[];
  readonly #maxWalBytes: number;
  #schemasAt = 0;
  #turn: Promise<unknown> = Promise.resolve();

  private constructor(source: Source, volumes: string[], maxWalBytes: number) {
    this.#source = source;
    this.#volumes = volumes;
    this.#maxWalBytes = maxWalBytes;
  }

  static async of(source: Source, { maxWalBytes }: OnlineOptions): Promise<Patrol> {
    const { folder } = source;
    const room = await freeBytes((await walOf(folder)) ?? folder.path);
    return new Patrol(source, [folder.path, ...(await externalFoldersOf(folder))], maxWalBytes ?? room / 2);
  }

  /** Ends only by throwing. */
  async run(): Promise<never> {
    for (;;) {
      await this.alone(() => this.#look());
      await sleep(EVERY_MS, undefined, { signal: this.#source.links.signal });
    }
  }

  /** Behind the fence a look would wait, so the swap takes a turn of its own. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => {});
    return done;
  }

  async #look(): Promise<void> {
    const source = this.#source;
    const { keeper, watch, slots, relays } = source;
    const standing = await onlyRow<{ flushed: string; isLost: boolean; held: number }>(keeper, STANDING, [slots]);
    const flushed = parseLsn(standing.flushed);
    if (relays.length > 0 && relays.every(({ applied }) => applied > 0))
      this.lagBytes = Math.max(0, ...relays.map(({ applied }) => flushed - applied));
    await this.#bound(standing);
    if (performance.now() < this.#schemasAt) return;

    const start = performance.now();
    const { written, redefined } = await watch.take("patrol", flushed);
    if (source.isCopied)
      await keeper.query("SELECT pg_replication_slot_advance($1, $2)", [`${slots}_wal`, formatLsn(watch.position)]);
    await source.requireUnchanged(
      keeper,
      source.links,
      source.databases.filter(
        ({ oid, contents }) => redefined.has(oid) || contents.catalogFiles.some((file) => written.has(file)),
      ),
    );
    this.#schemasAt = start + (performance.now() - start) / SHARE_FOR_SCHEMAS;
  }

  async #bound({ isLost, held }: { isLost: boolean; held: number }): Promise<void> {
    const quieter = "or try again at a quieter time";
    if (isLost)
      throw new Refusal(
        "WalLimitReached",
        `The server has removed WAL that the copy needs. Raise max_slot_wal_keep_size, which is the BackupPolicy's spec.archive.maxWalSize where Refloat archives, ${quieter}.`,
      );
    if (held > this.#maxWalBytes) {
      const what = `The upgrade held back ${formatBytes(held)} of WAL, and may hold ${formatBytes(this.#maxWalBytes)}.`;
      throw new Refusal("WalLimitReached", `${what} Raise spec.online.maxWal, ${quieter}.`);
    }
    for (const path of this.#volumes) {
      const free = await freeBytes(path);
      if (free < RESERVE_BYTES)
        throw new Refusal(
          "NoSpace",
          `Only ${formatBytes(free)} was left on the volume of ${path}. Enlarge it, ${quieter}.`,
        );
    }
  }
}
