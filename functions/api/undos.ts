import { z } from "zod";
import { conflictListSchema, newUndo, undoRequestSchema } from "../../shared/api/undo-requests.ts";
import { shownTransactionSchema, showTransaction } from "../../shared/database/history/show-transaction.ts";
import { PROTECTABLE_KINDS } from "../../shared/database/kinds.ts";
import { requireNamedDatabase } from "../../shared/database/lookup.ts";
import { reportOf } from "../../shared/database/operations/undos.ts";
import type { Conflict } from "../../shared/repository/undo-report.ts";
import { databaseNamedBy } from "../../shared/resources/operations/operation-kinds.ts";
import { undoKind } from "../../shared/resources/operations/undo.ts";
import { demand } from "../access/caller.ts";
import { admitBackedUp, answer, CREATES } from "./create.ts";
import { createOnce } from "./create-once.ts";
import { DATABASE_PATH } from "./databases.ts";
import {
  databaseAtPath,
  type Endpoint,
  endpoint,
  findAtPath,
  kindQuery,
  pageFields,
  STORAGE_COST,
  wholeNumber,
} from "./endpoint.ts";
import { toSeeChanges } from "./rights.ts";

const LONGEST_VALUE = 1000;

export const undoEndpoints: Endpoint[] = [
  endpoint({
    id: "showTransaction",
    method: "GET",
    path: `${DATABASE_PATH}/transaction`,
    summary: "What one transaction did, row by row",
    query: kindQuery.extend({
      gtid: z.string(),
      timeline: z.string().optional(),
      table: z.string().optional().describe("Only rows of SCHEMA.TABLE, TABLE or SCHEMA.*."),
      limit: wholeNumber(1, 1000).optional(),
    }),
    answer: shownTransactionSchema,
    cost: STORAGE_COST,
    async handle(call) {
      const database = await databaseAtPath(call, PROTECTABLE_KINDS);
      await demand(call.caller, toSeeChanges(database.metadata.namespace));
      return showTransaction(call.kube, database, {
        ...call.query,
        longest: LONGEST_VALUE,
        signal: call.request.signal,
      });
    },
  }),
  endpoint({
    ...CREATES,
    id: "createUndo",
    path: "/undos",
    summary: "Reverse transactions while the database serves, or plan that",
    body: undoRequestSchema,
    async handle(call) {
      const database = await admitBackedUp(call, undoKind);
      return answer(await createOnce(call, undoKind, async () => newUndo(call.body, database)));
    },
  }),
  endpoint({
    id: "getUndoConflicts",
    method: "GET",
    path: "/undos/:namespace/:name/conflicts",
    summary: "The keys and values of the rows that an ended undo found in conflict",
    query: kindQuery.extend({ limit: pageFields.limit, offset: pageFields.offset }),
    answer: conflictListSchema,
    cost: STORAGE_COST,
    async handle(call) {
      const { kube, caller, query } = call;
      const undo = await findAtPath(call, [undoKind]);
      const { namespace } = undo.metadata;
      await demand(caller, toSeeChanges(namespace));
      const { conflicts = 0, overwritten = 0 } = undo.status?.rows ?? {};
      const items: Conflict[] = [];
      let passed = 0;
      for await (const line of reportOf(
        kube,
        await requireNamedDatabase(kube, namespace, databaseNamedBy(undo)),
        undo,
      )) {
        if ("conflict" in line && passed++ >= query.offset) items.push(line.conflict);
        if (items.length === query.limit) break;
      }
      return { items, total: conflicts + overwritten };
    },
  }),
];
