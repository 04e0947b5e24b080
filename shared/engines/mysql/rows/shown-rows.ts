import { z } from "zod";
import { abridged } from "../../../format.ts";
import { type MappedTable, type RowEventType, storagesOf } from "../binlog/row-events.ts";
import { showTablePattern } from "../binlog/table-pattern.ts";
import type { TableColumns } from "./columns.ts";
import type { Image, LoggedRow } from "./row-images.ts";
import { showValue } from "./show-value.ts";
import { decoderOf, kindOf, type Value } from "./values.ts";

const values = z.record(z.string(), z.string().nullable());

export const shownRowSchema = z.object({
  table: z.string(),
  operation: z.enum(["INSERT", "UPDATE", "DELETE"]),
  key: z.array(z.string()).describe("The names of its key's columns."),
  before: values.optional().describe("By column. One that the binlog leaves out is missing."),
  after: values.optional(),
  changed: z.array(z.string()).optional().describe("The columns that an update changed."),
});

export type ShownRow = z.infer<typeof shownRowSchema>;

/** A table's logged rows for people. Without its columns they go by number, as `@1`. */
export class ShownRows {
  readonly #table: string;
  readonly #key: number[];
  readonly #columns: { name: string; show(cell: string): Value }[];

  constructor(table: MappedTable, known: TableColumns | undefined) {
    this.#table = showTablePattern(table);
    this.#key = known?.key ?? [];
    this.#columns = storagesOf(table)
      .slice(0, known?.columns.length)
      .map((storage, at) => {
        const column = known?.columns[at];
        const decode = decoderOf(storage, column);
        return { name: column?.name ?? `@${at + 1}`, show: (cell) => showValue(decode(cell), kindOf(storage), column) };
      });
  }

  keyIn(image: Image): Value[] {
    return this.#key.map((at) => this.#valueIn(image, at));
  }

  show({ before, after }: LoggedRow, { operation }: RowEventType, longest = Number.POSITIVE_INFINITY): ShownRow {
    const valuesOf = (image: Image): Record<string, Value> =>
      Object.fromEntries(
        this.#columns.flatMap(({ name }, at) => {
          const value = this.#valueIn(image, at);
          return image[at] === undefined ? [] : [[name, value && abridged(value, longest)]];
        }),
      );
    const isChanged = (_: unknown, at: number): boolean => after?.[at] !== undefined && after[at] !== before?.[at];
    return {
      table: this.#table,
      operation,
      key: this.#key.map((at) => this.#columns[at]?.name ?? ""),
      before: before && valuesOf(before),
      after: after && valuesOf(after),
      changed: before && after && this.#columns.filter(isChanged).map(({ name }) => name),
    };
  }

  #valueIn(image: Image, at: number): Value {
    const cell = image[at];
    return cell === null || cell === undefined ? null : (this.#columns[at]?.show(cell) ?? null);
  }
}
