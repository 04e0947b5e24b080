import type { Connection } from "mysql2/promise";
import type { Login } from "../../../infra/connect/database-login.ts";
import type { Family } from "../../../shared/database/database.ts";
import type { Kind, KubeObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import type { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import type { Restore } from "../../../shared/resources/operations/restore.ts";
import type { Engine } from "../../../workers/agent/engines/engine.ts";
import type { Row } from "../checks/rows.ts";
import type { Rig } from "../rig/rig.ts";
import type { Site } from "../rig/site.ts";

export type Ask = <T = string[]>(sql: string) => Promise<T[]>;

export interface Position {
  /** The timeline. */
  server: string;
  executed: GtidSet;
}

/** All that the campaigns need to know of an engine. Both speak through MySQL's shape of a connection. */
export interface TestedEngine {
  family: Family;
  clusterKind: Kind;
  backupKind: Kind<Backup>;
  restoreKind: Kind<Restore>;
  /** The part of the agents' work that `restoreInto` needs. */
  agent: Engine;
  /** The specs of a database and of its policy, so far as they say where it is backed up and archived. */
  specs(storages: object, archive: Archive, version: 14 | 18): { cluster: object; policy: object };
  paused(isPaused: boolean): object;
  release(rig: Rig, id: ObjectName): Promise<boolean>;
  dataFolder(volume: string): string;
  signIn(login: Login): Promise<Connection>;
  /** Of the Secret that holds the administrator's password. */
  password(cluster: KubeObject): { secretName: string; key: string };
  /** Makes the ledger, and the account of WRITER. */
  schema: string;
  connectWriter(port: number): Promise<Connection>;
  append(connection: Connection, token: string): Promise<number>;
  timeline(ask: Ask, database: ObjectName): Promise<string>;
  position(ask: Ask, database: ObjectName): Promise<Position>;
  /** Commits an INSERT, which may be sent twice, and returns what `spec.pitr.gtid` calls its transaction. */
  commit(ask: Ask, statement: string): Promise<string>;
  ledgerFile(ask: Ask, site: Site): Promise<string>;
  /** Logs over 8 MiB that do not compress, and keeps none of it. */
  flood: string;
  /** Makes the server forget all of its log but the newest file. */
  purge(connection: Connection, isOver: () => boolean): Promise<void>;
  /** Starts a stock server on a data folder. `position` is where its own recovery ended. */
  readFolder<T = Row>(dir: string, sql: string): Promise<{ rows: T[]; position: string }>;
}

export interface Archive {
  enabled: boolean;
  storageName?: string;
  seconds: number;
}

export const WRITER = { user: "writer", password: "writer-password" };
