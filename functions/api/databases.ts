import { z } from "zod";
import { DATABASE_KINDS, databaseView, troubleFirst } from "../../shared/api/database-view.ts";
import { withFreshness } from "../../shared/api/freshness.ts";
import {
  type DatabaseList,
  databaseListSchema,
  databaseViewSchema,
  HEALTHS,
  rightsViewSchema,
} from "../../shared/api/views.ts";
import { isBackedUp, refOf } from "../../shared/database/kinds.ts";
import { policyAmong } from "../../shared/database/policy.ts";
import type { Kind } from "../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { undoKind } from "../../shared/resources/operations/undo.ts";
import { upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { listable } from "../access/caller.ts";
import { databaseAtPath, type Endpoint, endpoint, kindQuery, pageFields } from "./endpoint.ts";
import { mirroredKind } from "./fleet.ts";
import { toCreate, toSeeChanges } from "./rights.ts";

export const DATABASE_PATH = "/databases/:namespace/:name";

export const databaseEndpoints: Endpoint[] = [
  endpoint({
    id: "listDatabases",
    method: "GET",
    path: "/databases",
    summary: "The databases that the caller may list, trouble first",
    query: z.strictObject({
      ...pageFields,
      search: z.string().optional().describe("Part of NAMESPACE/NAME."),
      health: z.enum(HEALTHS).optional(),
    }),
    answer: databaseListSchema,
    async handle({ fleet, caller, query: { namespace, search = "", health, limit, offset } }) {
      const part = search.trim().toLowerCase();
      const matching = (await fleet.databases()).filter(
        (view) => view.namespace === (namespace ?? view.namespace) && `${view.namespace}/${view.name}`.includes(part),
      );
      const visible = await listable(caller, matching, mirroredKind);
      const counts: DatabaseList["counts"] = { critical: 0, warning: 0, unknown: 0, ok: 0 };
      for (const view of visible) counts[view.health]++;
      const shown = visible.filter((view) => view.health === (health ?? view.health)).sort(troubleFirst);
      return { items: shown.slice(offset, offset + limit), total: shown.length, counts };
    },
  }),
  endpoint({
    id: "getDatabase",
    method: "GET",
    path: DATABASE_PATH,
    summary: "One database",
    query: kindQuery,
    answer: databaseViewSchema,
    async handle(call) {
      const database = await databaseAtPath(call, DATABASE_KINDS);
      const view = databaseView(database, policyAmong(await call.fleet.mirror(backupPolicyKind), refOf(database)));
      return withFreshness(view, (await call.fleet.vitals()).liveness, Date.now());
    },
  }),
  endpoint({
    id: "getRights",
    method: "GET",
    path: `${DATABASE_PATH}/rights`,
    summary: "What the caller may do with a database",
    query: kindQuery,
    answer: rightsViewSchema,
    async handle(call) {
      const database = await databaseAtPath(call, DATABASE_KINDS);
      const { metadata, kind } = database;
      const backedUp = isBackedUp(database);
      const mayCreate = async (made: Kind): Promise<boolean> =>
        !call.settings.disabledKinds.includes(made.kind) && call.caller.may(toCreate(made, metadata.namespace));
      const [backup, restore, undo, drill, upgrade, changes] = await Promise.all([
        backedUp && mayCreate(backupKind),
        backedUp && mayCreate(restoreKind),
        backedUp && database.family === "mysql" && mayCreate(undoKind),
        backedUp && mayCreate(drillKind),
        kind === postgresClusterKind.kind && mayCreate(upgradeKind),
        backedUp && call.caller.may(toSeeChanges(metadata.namespace)),
      ]);
      return { backup, restore, undo, drill, upgrade, changes };
    },
  }),
];
