import { newBackup, newDrill, newRestore, newUpgrade } from "../../shared/api/new-operations.ts";
import { hasEnded, operationDetail } from "../../shared/api/operation-view.ts";
import {
  backupRequestSchema,
  drillRequestSchema,
  type RestoreRequest,
  refuseStrayFields,
  restoreRequestSchema,
  upgradeRequestSchema,
} from "../../shared/api/requests.ts";
import { permittedUpgrade, refuseRivals } from "../../shared/api/upgrade-permission.ts";
import { operationDetailSchema } from "../../shared/api/views.ts";
import type { Database } from "../../shared/database/database.ts";
import { planPoint } from "../../shared/database/history/plan.ts";
import { isBackedUp, loadDatabase, PROTECTABLE_KINDS, refOf } from "../../shared/database/kinds.ts";
import { serverTimelineOf } from "../../shared/database/lineage.ts";
import { notProtected } from "../../shared/database/lookup.ts";
import { policyAmong } from "../../shared/database/policy.ts";
import { Refusal } from "../../shared/errors.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { planOutdated } from "../../shared/recovery/choose-timeline.ts";
import { parseTarget } from "../../shared/recovery/target.ts";
import { isOfServer } from "../../shared/repository/timeline.ts";
import { ALLOW_UPGRADE, PERMITTED } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { UPGRADE_KINDS, upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { demand } from "../access/caller.ts";
import { type CreateCall, type Created, createOnce } from "./create-once.ts";
import { type Endpoint, endpoint, findObject, ofKind, STORAGE_COST } from "./endpoint.ts";
import { toCreate } from "./rights.ts";

export const CREATES = { method: "POST", status: 201, answer: operationDetailSchema, cost: STORAGE_COST } as const;

export const createEndpoints: Endpoint[] = [
  endpoint({
    ...CREATES,
    id: "createBackup",
    path: "/backups",
    summary: "Back up a database now",
    body: backupRequestSchema,
    async handle(call) {
      const cluster = await admitBackedUp(call, backupKind);
      const policy = policyAmong(await call.fleet.mirror(backupPolicyKind), refOf(cluster));
      return answer(await createOnce(call, backupKind, async () => newBackup(call.body, cluster, policy)));
    },
  }),
  endpoint({
    ...CREATES,
    id: "createRestore",
    path: "/restores",
    summary: "Restore a database, or some of its tables",
    body: restoreRequestSchema,
    async handle(call) {
      const { body, kube } = call;
      const cluster = await admitBackedUp(call, restoreKind);
      if (body.target) refuseStrayFields(body.target);
      if (body.undo && (body.backup || body.target || body.timeline))
        throw new Refusal("InvalidTarget", "undo chooses its own backup. Leave out backup, target and timeline.");
      if (!body.tables) requireConfirmation(body, "A restore replaces all the data of");
      else if (body.replace) requireConfirmation(body, "This restore replaces live tables of");
      const created = await createOnce(call, restoreKind, async () => {
        refuseOutdatedPlan(cluster, body);
        if (body.backup) return newRestore({ ...body, backup: body.backup }, cluster);
        const target = body.target ? parseTarget(body.target) : ({ type: body.undo ? "undo" : "backup" } as const);
        const { backup, timeline, plannedOn } = await planPoint(kube, cluster, target, {
          timeline: body.timeline,
          inPlace: !body.tables,
        });
        return newRestore({ plannedOn, ...body, backup: backup.name, timeline }, cluster);
      });
      return answer(created);
    },
  }),
  endpoint({
    ...CREATES,
    id: "createUpgrade",
    path: "/upgrades",
    summary: "Upgrade a PostgreSQL database, or rehearse that",
    body: upgradeRequestSchema,
    async handle(call) {
      const { body, kube, caller } = call;
      const id = { namespace: body.namespace, name: body.database };
      const cluster = await admit(call, upgradeKind, [postgresClusterKind]);
      const needsPermission = !body.dryRun || body.online?.pgbouncer !== undefined;
      if (needsPermission) await demand(caller, { verb: "patch", kind: postgresClusterKind, ...id });
      if (!body.dryRun) requireConfirmation(body, "An upgrade restarts");
      // Upgrades are listed before the check for an earlier request, so a racing repeat is found there and is no rival.
      const lists = await Promise.all(UPGRADE_KINDS.map((kind) => kube.list(kind, { namespace: id.namespace })));
      const created = await createOnce(call, upgradeKind, async () => {
        const upgrade = newUpgrade(body, cluster);
        const permitted = permittedUpgrade(cluster, ALLOW_UPGRADE);
        if (needsPermission) refuseRivals(lists.flat(), id.name, upgrade.object.metadata.name, permitted);
        return upgrade;
      });
      // The permission is given on a repeat too, since the first request may have ended between its two writes.
      const { name } = created.object.metadata;
      const isGiven = created.repeated && permittedUpgrade(cluster, ALLOW_UPGRADE) === name;
      if (needsPermission && !isGiven && !hasEnded(operationDetail(created.object))) {
        const annotations = { [ALLOW_UPGRADE]: name, [PERMITTED]: null };
        await kube.patch(postgresClusterKind, id, { metadata: { annotations } });
      }
      return answer(created);
    },
  }),
  endpoint({
    ...CREATES,
    id: "createDrill",
    path: "/drills",
    summary: "Try a backup in scratch space, or verify its parts",
    body: drillRequestSchema,
    async handle(call) {
      const database = await admitBackedUp(call, drillKind);
      return answer(await createOnce(call, drillKind, async () => newDrill(call.body, database)));
    },
  }),
];

/** The request's database, if the caller may see it and create this kind beside it. */
async function admit<T extends KubeObject>(
  call: CreateCall,
  kind: Kind,
  databaseKinds: readonly Kind<T>[],
): Promise<T> {
  const { namespace, database: name } = call.body;
  await demand(call.caller, toCreate(kind, namespace));
  if (call.settings.disabledKinds.includes(kind.kind))
    throw new Refusal("KindDisabled", `Nothing would run a ${kind.kind}. Take it out of REFLOAT_DISABLED_KINDS.`);
  return findObject(call, ofKind(databaseKinds, (call.body as { kind?: string }).kind), { namespace, name });
}

export async function admitBackedUp(call: CreateCall, kind: Kind): Promise<Database> {
  const database = await loadDatabase(call.kube, await admit(call, kind, PROTECTABLE_KINDS));
  if (isBackedUp(database)) return database;
  throw notProtected(database, "`refloat protect`");
}

/** The worker checks this again, once the restore has the database to itself. */
function refuseOutdatedPlan(cluster: Database, { plannedOn, tables }: RestoreRequest): void {
  const server = serverTimelineOf(cluster)?.timeline;
  if (plannedOn && !tables && server && !isOfServer(plannedOn, server)) throw planOutdated(plannedOn, server);
}

export function requireConfirmation(
  { database, confirm }: { database: string; confirm?: string },
  effect: string,
): void {
  if (confirm !== database) throw new Refusal("NotConfirmed", `${effect} ${database}. Set confirm to its name.`);
}

export function answer({ object, repeated }: Created): Response {
  const detail = operationDetail(object);
  return Response.json(detail, { status: repeated ? 200 : 201, headers: { location: detail.href } });
}
