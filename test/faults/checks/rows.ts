export type Row = [number: number, token: string];

export interface Commit {
  token: string;
  server: string;
  sentAt: number;
  /** Without it the answer never came, so the commit may or may not have happened. */
  acknowledged?: { number: number; at: number };
}

export interface Expected {
  /** The rows that it begins with. */
  first: Row[];
  /** The only commits that may follow. */
  later?: Commit[];
  /** Those of them that must be there if they were acknowledged. By default, all. */
  isRequired?(commit: Required<Commit>): boolean;
}

/** What is wrong with a ledger that was read in order, if anything. */
export function wrongRows(rows: Row[], { first, later = [], isRequired = () => true }: Expected) {
  const hole = rows.findIndex(([number], index) => number !== index + 1);
  if (hole >= 0) return `rows ${hole + 1} to ${Number(rows[hole]?.[0]) - 1} are missing`;
  const changed = first.findIndex(([, token], index) => rows[index]?.[1] !== token);
  if (changed >= 0) return `row ${changed + 1} of the first ${first.length} is missing or is another commit's`;
  const allowed = new Set(later.map(({ token }) => token));
  const foreignBackups = rows.slice(first.length).filter(([, token]) => !allowed.delete(token));
  if (foreignBackups.length > 0)
    return `${foreignBackups.length} rows, from ${foreignBackups[0]?.[0]} on, do not belong there`;
  const lost = later.filter(
    ({ acknowledged, ...commit }) =>
      acknowledged && isRequired({ ...commit, acknowledged }) && rows[acknowledged.number - 1]?.[1] !== commit.token,
  );
  return lost[0] && `${lost.length} acknowledged commits are lost, from row ${lost[0].acknowledged?.number} on`;
}
