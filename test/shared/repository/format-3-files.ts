const PAGE = 65_536;

/** What the fixture's backups hold, by their number from 0. The table is long enough for its list of parts to be paged. */
export function filesOf(backup: number) {
  const table = Buffer.alloc(1100 * PAGE);
  for (let page = 0; page < 1100; page += 50) table.write(`page ${page}`, page * PAGE);
  for (let edit = 1; edit <= backup; edit++) table.write(`edit ${edit}`, (7 + 500 * edit) * PAGE);
  return { "base/table": table, note: Buffer.from(`backup ${backup}\n`) };
}
