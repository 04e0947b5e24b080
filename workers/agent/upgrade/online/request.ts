import type { SecretRef } from "../../../../shared/kube/secret-ref.ts";
import type { Layout } from "../pod/layout.ts";
import type { Server, UpgradeInput } from "../site.ts";

/** PgBouncer's admin console. */
export interface Pooler {
  host: string;
  port: number;
  user: SecretRef;
  password: SecretRef;
}

export interface OnlineOptions {
  /** The most WAL that the upgrade's slots may hold back. By default, half of the room that its volume has at the start. */
  maxWalBytes?: number;
  /** How long the copy may take to catch up, and how long an open transaction is waited for. */
  catchUpSeconds: number;
  pgbouncer?: Pooler;
}

export interface OnlineInput extends UpgradeInput {
  server: Server;
  online: OnlineOptions;
  layout?: Layout;
}

/** The live server has had a change that logical replication does not carry. The message completes "Meanwhile …". */
export class SourceChanged extends Error {}
