import { GtidSet } from "../../shared/recovery/gtid-set.ts";
import type { Segment } from "../../shared/repository/segment.ts";

// MariaDB's numbering, in which timelines repeat numbers. Transaction N of the first timeline commits at second N.
export const database = { namespace: "default", name: "db", uid: "db-uid" };
export const time = (second: number) => new Date(second * 1000).toISOString();
export const upTo = (last: number) => GtidSet.of([["0", [1, last]]]);
export const segment = (from: number, to: number, second = to): Segment => ({
  key: `${from}-${to}`,
  size: 100,
  from,
  to,
  lastCommit: second * 1000,
});
