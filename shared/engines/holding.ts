/** Begins the name of the working database in which a restore of tables builds them. */
export const HOLDING_PREFIX = "refloat_restore_";

/** Begins the name of the database that holds an undo's journal. */
export const JOURNAL_PREFIX = "refloat_undo_";

export function isWorkingSchema(name: string): boolean {
  return name.startsWith(HOLDING_PREFIX) || name.startsWith(JOURNAL_PREFIX);
}
