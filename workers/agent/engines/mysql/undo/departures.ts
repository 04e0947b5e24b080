import type { RowEvent } from "../../../../../shared/engines/mysql/binlog/transaction-events.ts";
import type { TableColumns } from "../../../../../shared/engines/mysql/rows/columns.ts";
import { readRows } from "../../../../../shared/engines/mysql/rows/row-images.ts";
import type { Spool } from "./spool.ts";

/** More than a batch of an undo takes. */
const LONGEST_HELD = 16 * 1024 * 1024;

/** Spools the later events in which a row leaves its key, so that another row under that key is not taken for it. */
export class Departures {
  readonly #spool: Spool;
  /** The undone tables, with the places of their keys where those are known. */
  readonly #tables = new Map<string, number[]>();
  #held: RowEvent[] = [];
  #heldBytes = 0;

  constructor(spool: Spool) {
    this.#spool = spool;
  }

  watch({ table }: RowEvent, noted: TableColumns | undefined): void {
    this.#tables.set(`${table.database}\0${table.table}`, noted?.key ?? []);
  }

  read(logged: RowEvent, epoch: number): void {
    const { event, type, table } = logged;
    const key = this.#tables.get(`${table.database}\0${table.table}`);
    if (!key || type.operation === "INSERT") return;
    const leaves =
      type.operation === "DELETE" ||
      readRows(event, type, table).some(({ before, after }) =>
        key.some((at) => after?.[at] !== undefined && after[at] !== before?.[at]),
      );
    if (!leaves) return;
    this.#held.push({ ...logged, event: Buffer.from(event), tableMap: Buffer.from(logged.tableMap) });
    this.#heldBytes += event.length;
    if (this.#heldBytes > LONGEST_HELD) this.commit(epoch);
  }

  commit(epoch: number): void {
    for (const logged of this.#held) this.#spool.add(logged, epoch);
    this.discard();
  }

  /** An undo only puts rows back where they were. That a transaction is one shows at its end. */
  discard(): void {
    [this.#held, this.#heldBytes] = [[], 0];
  }
}
