import type { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { Manifest } from "../../../../../shared/repository/manifest-schema.ts";
import type { Address } from "../../access.ts";
import type { Installation } from "../server/installation.ts";
import type { Session } from "../server/session.ts";

export interface CopyRequest {
  installation: Installation;
  address: Address;
  session: Session;
  /** Opens another session on the member. */
  connect(): Promise<Session>;
  user: string;
  password: string;
  /** The server lacks binlogs or GTIDs, so the copy need have no position. */
  unlogged?: boolean;
  /** PEM text, where the cluster has an authority. */
  authority?: string;
  settings: Record<string, string>;
  dataDir: string;
  /** An empty folder on the member's volume. */
  scratchDir: string;
  /** The user's further arguments for the backup program. */
  extraArgs: string[];
  /** Takes the copy's bytes to storage. It is done with each chunk before it asks for the next. */
  upload(bytes: AsyncIterable<Uint8Array>): Promise<void>;
  /** Called once the copy needs the member no more. */
  releaseMember(): Promise<void>;
  report(message: string): void;
  signal: AbortSignal;
}

export interface Copy {
  position: GtidSet;
  /** By the server's clock, in milliseconds since 1970. */
  consistentAt: number;
}

/** How one kind of server's files are copied and made ready to start. */
export interface Engine {
  container: Manifest["container"];
  copy(request: CopyRequest): Promise<Copy>;
  extract(dir: string, bytes: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void>;
  /** Turns the files of a copy into a data folder. */
  prepare?(dir: string, signal: AbortSignal): Promise<void>;
}
