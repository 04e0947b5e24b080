import { type NewOperation, newUpgrade, newUpgradeUndo } from "../../../shared/api/new-operations.ts";
import { hasEnded, operationView } from "../../../shared/api/operation-view.ts";
import { grantTo, permittedUpgrade, refuseRivals } from "../../../shared/api/upgrade-permission.ts";
import { stopTimeOf } from "../../../shared/api/upgrade-stop.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { Refusal } from "../../../shared/errors.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { Kind, KubeObject } from "../../../shared/kube/kube-client.ts";
import {
  ACCEPT,
  ALLOW_UPGRADE,
  OWN_ALLOW_UPGRADE,
  PERMITTED,
  POSTGRES_VERSION,
} from "../../../shared/resources/annotations.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { CHECKS, isDryRun, readRehearsal } from "../../../shared/resources/operations/rehearsal.ts";
import { type OnlineSpec, UPGRADE_KINDS, type Upgrade } from "../../../shared/resources/operations/upgrade.ts";
import { statefulSetKind } from "../../../shared/resources/workloads.ts";
import { badUsage, type ExitCode } from "../program/exit-codes.ts";
import { listAll, notFound, openSession, type Session } from "../session.ts";
import { confirm } from "../terminal/confirm.ts";
import { remark } from "../terminal/output.ts";
import { showSeconds, showTime } from "../terminal/text.ts";
import { approve, cancel, describeHold } from "./held-upgrade.ts";
import { type Hooks, type OperationOptions, runOperation } from "./run-operation.ts";

export interface UpgradeOptions extends OperationOptions {
  to?: number;
  from?: number;
  rehearse?: boolean;
  undo?: boolean;
  accept?: string[];
  image?: string;
  toImage?: string;
  online?: boolean;
  hold?: boolean;
  pgbouncer?: string;
  pgbouncerSecret?: string;
  maxWal?: string;
  catchUpTimeout?: string;
  approve?: boolean;
  cancel?: boolean;
}

interface Upgradable {
  kind: Kind;
  /** A StatefulSet too is given in this shape, for its metadata and its version. */
  cluster: PostgresCluster;
  /** The annotation that names the one upgrade that may run. */
  permission: string;
}

export async function upgrade(database: string, options: UpgradeOptions): Promise<ExitCode> {
  const { to, undo, rehearse, name, image, toImage } = options;
  const online = onlineOf(options);
  if (options.approve) return approve(openSession(options), database, options);
  if (options.cancel) return cancel(openSession(options), database, options);
  if (!to && !undo) throw badUsage("Give the major version with --to, or go back with --undo.");
  const accepted = acceptedChecks(options.accept ?? []);
  const session = openSession(options);
  const { kube, namespace, server } = session;
  const { kind, cluster, permission } = await findTarget(session, database, options.from);
  const upgrades = (await listAll(session, UPGRADE_KINDS)).filter(({ spec }) => spec?.postgresClusterName === database);
  const request = { namespace, database, name, image, toImage };
  const where = `${namespace}/${database} at ${server}`;
  let operation: NewOperation;
  let consequence = `This stops ${where} while its data is upgraded to PostgreSQL ${to}. A snapshot is stored first.`;
  if (online) {
    const when = online.hold ? "Once you approve, the" : "Then the";
    consequence = `This upgrades a copy of ${where} to PostgreSQL ${to} while it serves. ${when} database restarts once, on the copy.`;
  }
  if (to) operation = newUpgrade({ ...request, toVersion: to, dryRun: rehearse, online }, cluster);
  else {
    const last = lastUpgrade(upgrades, cluster);
    operation = newUpgradeUndo(request, last);
    const since = showTime(stopTimeOf(last).toISOString());
    consequence = `This takes ${where} back to PostgreSQL ${last.spec?.fromPostgresVersion}, and DISCARDS what was written since ${since}, when the upgrade stopped it.`;
  }
  const { metadata } = operation.object;
  if (accepted) metadata.annotations = { ...metadata.annotations, [ACCEPT]: accepted };

  const needsPermission =
    !rehearse || online?.pgbouncer !== undefined || (image !== undefined && image !== cluster.spec?.image);
  const hooks: Hooks = {
    async before() {
      if (needsPermission) refuseRivals(upgrades, database, metadata.name, permittedUpgrade(cluster, permission));
      if (!rehearse) await confirm(database, consequence, options);
    },
    // Given last and tied to the object, a permission that is never used permits no other.
    async after(created) {
      const annotations = { [permission]: metadata.name, [PERMITTED]: grantTo(created as Upgrade) };
      if (needsPermission) await kube.patch(kind, cluster.metadata, { metadata: { annotations } });
    },
    describe: describeEnd,
    paused: (object) => describeHold(session, object as Upgrade),
  };
  const manual = `kubectl annotate --overwrite ${kind.plural} ${database} -n ${namespace} ${permission}=${metadata.name}`;
  if (options.dryRun && !rehearse)
    remark(`It would run after: ${manual}`, "To have the database itself checked, use --rehearse.");
  return runOperation(session, operation, options, hooks);
}

function onlineOf(options: UpgradeOptions): OnlineSpec | undefined {
  const { online, hold, pgbouncer: address, pgbouncerSecret: secretName, maxWal, catchUpTimeout } = options;
  // Whoever gives one of these expects no long stop.
  if (!online && (hold ?? address ?? secretName ?? maxWal ?? catchUpTimeout))
    throw badUsage("--hold, --pgbouncer, --max-wal and --catch-up-timeout are for an online upgrade. Add --online.");
  if (!address !== !secretName) throw badUsage("--pgbouncer and --pgbouncer-secret go together. Give both.");
  return online
    ? { hold, maxWal, catchUpTimeout, pgbouncer: address ? { address, secretName } : undefined }
    : undefined;
}

async function findTarget(session: Session, name: string, from: number | undefined): Promise<Upgradable> {
  const id = { namespace: session.namespace, name };
  const cluster = await session.kube.get(postgresClusterKind, id);
  const running = cluster?.spec?.postgresVersion;
  if (cluster && from && from !== running) throw badUsage(`--from is ${from}, but ${name} runs PostgreSQL ${running}.`);
  if (cluster) return { kind: postgresClusterKind, cluster, permission: ALLOW_UPGRADE };
  const set = await session.kube.get(statefulSetKind, id);
  if (!set) throw await notFound(session, [postgresClusterKind, statefulSetKind], name);
  if (!(await findPolicy(session.kube, refOf(set))))
    throw new Refusal(
      "NoPolicy",
      `StatefulSet ${name} has no BackupPolicy. Create one, with its storage and connection.`,
    );
  const postgresVersion = from ?? Number(set.metadata.annotations?.[POSTGRES_VERSION]);
  if (!postgresVersion) throw badUsage(`StatefulSet ${name} does not tell its major version. Give it with --from.`);
  const { apiVersion, kind, metadata } = set;
  return {
    kind: statefulSetKind,
    cluster: { apiVersion, kind, metadata, spec: { postgresVersion } },
    permission: OWN_ALLOW_UPGRADE,
  };
}

function acceptedChecks(given: string[]): string {
  const names = given.flatMap((text) => text.split(",")).map((name) => name.trim());
  const unknown = names.find((name) => !CHECKS.some((check) => check === name));
  if (unknown !== undefined) throw badUsage(`--accept "${unknown}" names no check. Choose from: ${CHECKS.join(", ")}.`);
  return names.join(",");
}

/** The upgrade that brought the cluster to the version that it runs. */
function lastUpgrade(upgrades: Upgrade[], { metadata, spec }: PostgresCluster): Upgrade {
  const done = upgrades.filter(
    (one) =>
      findCondition(one.status?.conditions, "Succeeded")?.status === "True" &&
      !isDryRun(one) &&
      !one.spec?.undo &&
      one.spec?.toPostgresVersion === spec?.postgresVersion,
  );
  const [last] = done.sort((a, b) => b.metadata.creationTimestamp.localeCompare(a.metadata.creationTimestamp));
  if (last) return last;
  const why = `No upgrade of ${metadata.name} to PostgreSQL ${spec?.postgresVersion} is on record`;
  const isUnderWay = upgrades.some((one) => !hasEnded(operationView(one)));
  const mend = isUnderWay
    ? "To give up the one that is under way, use --cancel."
    : "To take back an undo, name it in spec.undo.upgradeName of a new Upgrade.";
  throw new Refusal("NothingToUndo", `${why}. ${mend}`);
}

function describeEnd(ended: KubeObject): string[] | undefined {
  const rehearsal = readRehearsal(ended);
  const { phase, message } = operationView(ended);
  if (!rehearsal) return undefined;
  const { findings, downtimeSeconds } = rehearsal;
  const lines = findings.flatMap(({ severity, check, problem, mend }) => [
    `  ${severity} (${check}): ${problem}`,
    `    ${mend.replace(`list ${check} in the annotation ${ACCEPT}`, `add --accept ${check}`)}`,
  ]);
  const blocked = findings.some(({ severity }) => severity !== "warning");
  if (blocked) return ["Blocked. The database was not touched.", ...lines];
  if (!isDryRun(ended) || phase !== "Succeeded") return [`${phase}: ${message}`, ...lines];
  const downtime = downtimeSeconds === undefined ? "" : ` Expect about ${showSeconds(downtimeSeconds)} of downtime.`;
  return [`The rehearsal passed.${downtime}`, ...lines];
}
