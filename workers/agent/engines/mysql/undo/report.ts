import { type FileHandle, open, unlink } from "node:fs/promises";
import type { Image } from "../../../../../shared/engines/mysql/rows/row-images.ts";
import { showValue } from "../../../../../shared/engines/mysql/rows/show-value.ts";
import type { Value } from "../../../../../shared/engines/mysql/rows/values.ts";
import { showTable } from "../../../../../shared/engines/mysql/table-name.ts";
import { abridged } from "../../../../../shared/format.ts";
import { type Conflict, type ReportLine, writeReport } from "../../../../../shared/repository/undo-report.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import type { Finding } from "./judge.ts";
import type { LiveColumn } from "./live-table.ts";
import { valueAt } from "./steps.ts";

/** An undo's report, while it is being written. */
export class Report {
  readonly #file: FileHandle;
  #size = 0;

  private constructor(file: FileHandle) {
    this.#file = file;
  }

  static async create(path: string): Promise<Report> {
    const file = await open(path, "a+", 0o600);
    await unlink(path);
    return new Report(file);
  }

  async clear(): Promise<void> {
    await this.#file.truncate(0);
    this.#size = 0;
  }

  addFindings(findings: readonly Finding[]): Promise<void> {
    return this.#add(findings.map((finding) => ({ conflict: conflictOf(finding) })));
  }

  addSql(lines: readonly string[]): Promise<void> {
    return this.#add(lines.map((sql) => ({ sql })));
  }

  /** An undo with nothing to report stores nothing. */
  async store(store: ObjectStore, name: string): Promise<void> {
    if (this.#size > 0) await writeReport(store, name, this.#file.createReadStream({ start: 0, autoClose: false }));
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #add(lines: ReportLine[]): Promise<void> {
    if (lines.length === 0) return;
    this.#size += lines.length;
    await this.#file.appendFile(lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
  }
}

function conflictOf({ step, kind, other, overwritten, columns, row }: Finding): Conflict {
  const { table, before, after } = step;
  const at = (place: number): LiveColumn => table.columns[place] as LiveColumn;
  const shown = (value: Value, place: number): Value => showValue(value, at(place).kind, at(place));
  const short = (value: Value, place: number): Value => value && abridged(shown(value, place) as string);
  const logged = (image: Image | undefined, place: number): Value | undefined =>
    image?.[place] === undefined ? undefined : short(valueAt(table, image, place), place);
  const keyed = table.key.length > 0 ? shown : short;
  return {
    table: showTable(table),
    key: Object.fromEntries(
      table.identity.map((place) => [at(place).name, keyed(valueAt(table, (after ?? before) as Image, place), place)]),
    ),
    kind,
    overwritten,
    other,
    columns: columns?.map((place) => ({
      name: at(place).name,
      before: logged(before, place),
      after: logged(after, place),
      now: short(row?.[place] ?? null, place),
    })),
  };
}
