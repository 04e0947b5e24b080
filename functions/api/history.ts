import { z } from "zod";
import { DATABASE_KINDS } from "../../shared/api/database-view.ts";
import { objectName, refuseStrayFields, targetRequestSchema } from "../../shared/api/requests.ts";
import { findChanges, foundChangesSchema } from "../../shared/database/history/find.ts";
import { planPoint } from "../../shared/database/history/plan.ts";
import { pointPlanSchema } from "../../shared/database/history/point-plan.ts";
import { historySchema, readHistory } from "../../shared/database/history/timeline.ts";
import { PROTECTABLE_KINDS, refOf } from "../../shared/database/kinds.ts";
import { previewRetention, retentionPreviewSchema } from "../../shared/database/retention/preview.ts";
import { parseTarget } from "../../shared/recovery/target.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { demand } from "../access/caller.ts";
import { DATABASE_PATH } from "./databases.ts";
import {
  databaseAtPath,
  type Endpoint,
  endpoint,
  findAtPath,
  kindQuery,
  STORAGE_COST,
  wholeNumber,
} from "./endpoint.ts";
import { Rejection } from "./rejection.ts";
import { toList, toSeeBackups, toSeeChanges } from "./rights.ts";

const SEARCH_MS = 20_000;
/** Searches share this process's one thread with the watch. */
const MOST_SEARCHES = 4;
const DAY_MS = 86_400_000;

const moment = z.iso.datetime({ offset: true });

/** The routes that read a database's storage. */
export function historyEndpoints(): Endpoint[] {
  let searches = 0;
  return [
    endpoint({
      id: "getHistory",
      method: "GET",
      path: `${DATABASE_PATH}/history`,
      summary: "A database's backups, restorable ranges, gaps and forks",
      query: kindQuery,
      answer: historySchema,
      cost: STORAGE_COST,
      async handle(call) {
        const cluster = await databaseAtPath(call, PROTECTABLE_KINDS);
        await demand(call.caller, ...toSeeBackups(cluster.metadata.namespace));
        return readHistory(call.kube, cluster);
      },
    }),
    endpoint({
      id: "getPlan",
      method: "GET",
      path: `${DATABASE_PATH}/plan`,
      summary: "What a restore to a point would start from, replay and leave behind, and how long it would take",
      query: kindQuery.extend({
        ...targetRequestSchema.shape,
        type: z.enum([...targetRequestSchema.shape.type.options, "backup", "undo"]).default("latest"),
        backup: objectName.optional(),
        timeline: z.string().optional(),
      }),
      answer: pointPlanSchema,
      cost: STORAGE_COST,
      async handle(call) {
        const { type, backup, timeline } = call.query;
        const cluster = await databaseAtPath(call, PROTECTABLE_KINDS);
        await demand(call.caller, ...toSeeBackups(cluster.metadata.namespace));
        refuseStrayFields(call.query);
        const target = type === "backup" || type === "undo" ? { type } : parseTarget(call.query);
        const withTables = await call.caller.may(toSeeChanges(cluster.metadata.namespace));
        return planPoint(call.kube, cluster, target, { backupName: backup, timeline, withTables });
      },
    }),
    endpoint({
      id: "findChanges",
      method: "GET",
      path: `${DATABASE_PATH}/changes`,
      summary: "DDL and large changes in a database's archive",
      query: kindQuery.extend({
        table: z.string().optional().describe("SCHEMA.TABLE, TABLE or SCHEMA.*."),
        key: z.string().optional().describe("Only changes of the row with this primary key. It needs `table`."),
        since: moment.optional().describe("A day before `until` when left out."),
        until: moment.optional(),
        minRows: wholeNumber(1, Number.MAX_SAFE_INTEGER).optional(),
        limit: wholeNumber(1, 1000).optional(),
      }),
      answer: foundChangesSchema,
      cost: STORAGE_COST,
      async handle(call) {
        const { table, key, minRows, limit } = call.query;
        const cluster = await databaseAtPath(call, PROTECTABLE_KINDS);
        await demand(call.caller, toSeeChanges(cluster.metadata.namespace));
        const until = call.query.until ? Date.parse(call.query.until) : Date.now();
        const since = call.query.since ? Date.parse(call.query.since) : until - DAY_MS;
        if (searches >= MOST_SEARCHES)
          throw new Rejection(429, "TooManyRequests", `${searches} searches are under way. Try again when one ends.`);
        searches++;
        try {
          const query = { table, key, since, until, minRows, limit, timeLimitMs: SEARCH_MS };
          return await findChanges(call.kube, cluster, query, call.request.signal);
        } finally {
          searches--;
        }
      },
    }),
    endpoint({
      id: "previewRetention",
      method: "GET",
      path: `${DATABASE_PATH}/retention`,
      summary: "What retention keeps of a database and what it deletes, and why",
      query: kindQuery,
      answer: retentionPreviewSchema,
      cost: STORAGE_COST,
      async handle(call) {
        const database = refOf(await findAtPath(call, DATABASE_KINDS));
        const { namespace } = database;
        await demand(call.caller, ...toSeeBackups(namespace), ...toList([backupPolicyKind, drillKind], namespace));
        return previewRetention(call.kube, database, new Date(), { withSizes: true });
      },
    }),
  ];
}
