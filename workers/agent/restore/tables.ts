import type { Copy } from "../../../shared/engines/copies.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { Access } from "../engines/access.ts";
import { type Room, spareBytes } from "../files/room.ts";
import type { RestoreInput } from "./request.ts";

export interface HoldingInput {
  /** Lists only the one member that the task runs beside, unless the database is replicated. */
  access: Access;
  holdingSchema: string;
}

export interface TablesInput<Entry = Copy>
  extends HoldingInput,
    Pick<RestoreInput, "backup" | "pitr" | "live" | "serving" | "source"> {
  tables: Entry[];
  /** They take the place of the live ones, which are kept aside. */
  replace?: boolean;
  /** The backup is another database's, so a grant that the live one lacks was never revoked there. */
  foreign?: boolean;
}

export interface CopiedTables {
  position: string;
  omitted: string;
  /** What the database had committed beyond the copy, where the user has accepted that. */
  shortfall?: string;
  /** Each table's row count, in the order of the request. */
  rows: number[];
  /** What each was and has become, where only the copy could tell. */
  names?: [from: string, to: string][];
  /** Sentences on what came back otherwise than it was. */
  remarks?: string[];
}

export function liveRoom(dataDir: string): Room {
  return {
    spareBytes: () => spareBytes(dataDir),
    refusal: (problem) => new Refusal("NoSpace", `The database's volume ${problem}. Enlarge it.`),
  };
}
