import type { Image } from "../../../../../shared/engines/mysql/rows/row-images.ts";
import type { Conflict } from "../../../../../shared/repository/undo-report.ts";
import type { Held, Row } from "./live-rows.ts";
import { hasFixedDefault, type Step, valueAt } from "./steps.ts";

/** One row as the undo writes it. Without `old` it is inserted, and without `set` it is deleted. */
export interface Write {
  step: Step;
  old?: Row;
  /** The columns that get their values from before the step. */
  set?: number[];
  /** It must be SQL, for the server to compute a generated column. */
  computes?: boolean;
}

/** With `conflict`, the write is the one that overwrites the row, if any can. With neither, the row is as it was. */
export interface Verdict {
  write?: Write;
  conflict?: Pick<Conflict, "kind" | "other"> & { columns?: number[]; row?: Row };
}

type Derived = Step["table"]["derived"][number];

/** Compares one step with the row as it is now. It knows nothing of other rows. */
export function verdictOn(step: Step, under: (key: string) => Held | undefined): Verdict {
  const verdict = compare(step, under);
  const { write } = verdict;
  if (!write || step.table.derived.length === 0) return verdict;
  const { table, before, after } = step;
  const { old, set } = write;
  const isLogged = (
    { column, bases }: Derived,
    image: Image | undefined,
    now: (base: number) => Row[number] | undefined,
  ): boolean =>
    image?.[column] !== undefined &&
    !table.retyped.has(column) &&
    bases.every(
      (base) => image[base] !== undefined && !table.retyped.has(base) && now(base) === valueAt(table, image, base),
    );
  const needed = table.derived.filter(
    ({ bases, virtual }) => virtual || !old || bases.some((base) => set?.includes(base)),
  );
  const unknown = needed.filter(
    (one) =>
      (set && !isLogged(one, before, (base) => valueAfter(write, base))) ||
      (old && one.virtual && !isLogged(one, after, (base) => old[base])),
  );
  if (unknown.length === 0)
    return { ...verdict, write: { ...write, set: set && [...set, ...needed.map(({ column }) => column)] } };
  if (!table.mayHaveTriggers) return { ...verdict, write: { ...write, computes: true } };
  // SQL would fire the triggers.
  return { conflict: { kind: "Changed", columns: [...new Set(unknown.flatMap(({ bases }) => bases))], row: old } };
}

function compare(step: Step, under: (key: string) => Held | undefined): Verdict {
  const { table, before, after, from, to } = step;
  const isKeyless = table.key.length === 0;
  const row = under((from ?? to) as string)?.row;
  if (!after) {
    if (isKeyless || !row) return { write: { step, set: loggedColumns(step) } };
    const columns = differing(step, row, before as Image);
    return columns.length === 0
      ? {}
      : { conflict: { kind: "KeyReused", columns, row }, write: { step, old: row, set: columns } };
  }
  if (!before) {
    // Without a key, a row that was deleted cannot be told from one that was changed.
    if (!row) return isKeyless ? { conflict: { kind: "Deleted" } } : {};
    const columns = differing(step, row, after).filter((column) => !table.columns[column]?.stamped);
    if (row[table.columns.length] === "1") columns.push(...table.added);
    return { write: { step, old: row }, conflict: columns.length > 0 ? { kind: "Changed", columns, row } : undefined };
  }
  if (step.changed.length === 0) return {};
  const occupant = to === from || isKeyless ? undefined : under(to as string)?.row;
  if (!row) {
    if (occupant && differing(step, occupant, before).every((column) => !step.changed.includes(column))) return {};
    const isKnown = table.retyped.size === 0 && [...table.added].every((column) => hasFixedDefault(table, column));
    const write = isKeyless || occupant || !isKnown ? undefined : { step, set: loggedColumns(step) };
    return { conflict: { kind: "Deleted" }, write };
  }
  if (occupant) return { conflict: { kind: "KeyReused", other: table.keyName } };
  const verdict = verdictOnUpdate(step, row);
  const columns = step.departed ? differing(step, row, after) : [];
  if (columns.length === 0 || !verdict.write) return verdict;
  // Another row must not be given the old one's key.
  return { conflict: { kind: "KeyReused", columns, row }, write: to === from ? verdict.write : undefined };
}

function verdictOnUpdate(step: Step, row: Row): Verdict {
  const { table, changed } = step;
  const set: number[] = [];
  const again: number[] = [];
  for (const column of changed) {
    const isAsLeft = row[column] === valueAt(table, step.after as Image, column);
    if (!isAsLeft && row[column] === valueAt(table, step.before as Image, column)) continue;
    // A later write to any other column moves such a time on.
    if (!isAsLeft && table.columns[column]?.stamped && changed.some((other) => !table.columns[other]?.stamped))
      continue;
    set.push(column);
    if (!isAsLeft) again.push(column);
  }
  if (set.length === 0) return {};
  return {
    write: { step, old: row, set },
    conflict: again.length > 0 ? { kind: "Changed", columns: again, row } : undefined,
  };
}

function loggedColumns({ table, before }: Step): number[] {
  const columns: number[] = [];
  for (let column = 0; column < table.columns.length; column++)
    if (before?.[column] !== undefined && !table.columns[column]?.generated) columns.push(column);
  return columns;
}

function differing({ table }: Step, row: Row, image: Image): number[] {
  const columns: number[] = [];
  for (let column = 0; column < table.columns.length; column++) {
    const isCompared = image[column] !== undefined && !table.columns[column]?.generated && !table.retyped.has(column);
    if (isCompared && row[column] !== valueAt(table, image, column)) columns.push(column);
  }
  return columns;
}

/** A column's value once the write is done. A generated one is taken to go back with the others. */
export function valueAfter({ step, old, set }: Write, column: number): Row[number] {
  const { table, before, after } = step;
  if (!set || !before) return null;
  const goesBack =
    !old || set.includes(column) || (table.columns[column]?.generated && before[column] !== after?.[column]);
  return goesBack ? valueAt(table, before, column) : (old[column] as Row[number]);
}
