import { stringify } from "yaml";
import { newBackup, usualStorage } from "../../../shared/api/new-operations.ts";
import type { Database } from "../../../shared/database/database.ts";
import { chooseKeys } from "../../../shared/database/encryption/encryption.ts";
import { getDatabase, readDatabase, refOf } from "../../../shared/database/kinds.ts";
import { findStorage, remoteStorage } from "../../../shared/database/lookup.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { readProtectedCluster } from "../../../shared/database/readers/postgres.ts";
import { readProtectedSet } from "../../../shared/database/readers/protected-set.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { KubeObject, NewObject } from "../../../shared/kube/kube-client.ts";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import {
  type BackupPolicy,
  type BackupPolicySpec,
  backupPolicyKind,
} from "../../../shared/resources/policy/backup-policy.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import { type StatefulSet, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { storageUrl } from "../../../shared/storage/storage-from-spec.ts";
import { type OperationOptions, runOperation } from "../commands/run-operation.ts";
import { badUsage, EXIT, type ExitCode } from "../program/exit-codes.ts";
import { notFound, openSession, parseDatabase, type Session } from "../session.ts";
import { remark, show } from "../terminal/output.ts";
import { checkServer } from "./check-server.ts";
import { type ConnectionOptions, findConnection, parseKey } from "./find-connection.ts";
import { readerWith, storageAt, withSecret } from "./find-storage.ts";
import { keepArchiveSlot } from "./keep-slot.ts";

export interface ProtectOptions extends OperationOptions, ConnectionOptions {
  storage?: string;
  secret?: string;
  keySecret?: string;
}

/** What is to be written for one database. */
interface Plan {
  spec: Partial<BackupPolicySpec>;
  secrets: NewObject[];
  problems: string[];
}

const STORAGE_NAME = "main";

export async function protect(text: string, options: ProtectOptions): Promise<ExitCode> {
  const session = openSession(options);
  const { kube, namespace } = session;
  const { kinds, name } = parseDatabase(text);
  const [object] = (await Promise.all(kinds.map((kind) => kube.get(kind, { namespace, name })))).filter(
    (one) => one !== undefined,
  );
  if (!object) throw await notFound(session, kinds, name, { unprotected: true });
  const existing = await findPolicy(kube, refOf(object));
  const { spec, secrets, problems } = await (object.kind === statefulSetKind.kind
    ? planSet(session, object as StatefulSet, existing, options)
    : object.kind === postgresClusterKind.kind
      ? planPostgresCluster(session, object as PostgresCluster, existing, options)
      : planCluster(readDatabase(object), existing, options));
  const encryption = options.keySecret ? { secretName: options.keySecret } : undefined;
  const metadata = { namespace, name: existing?.metadata.name ?? (await freeName(session, object)) };
  const { apiVersion, kind } = backupPolicyKind;
  const policy = JSON.parse(
    JSON.stringify({
      apiVersion,
      kind,
      metadata,
      spec: { targetRef: { kind: object.kind, name }, ...existing?.spec, ...spec, ...(encryption && { encryption }) },
    }),
  );

  if (encryption) await chooseKeys(kube, refOf(object), [policy], undefined);
  if (object.kind === postgresClusterKind.kind && policy.spec.archive)
    problems.push(...(await keepArchiveSlot(kube, object as PostgresCluster, options)));
  if (options.dryRun) await show(policy, options);
  else remark("", ...stringify(policy).split("\n"));
  remark(...problems.map((problem) => `Warning: ${problem}`));
  if (options.dryRun) {
    remark(
      `A dry run: nothing was changed.${secrets.map((secret) => ` It would also create Secret ${secret.metadata.name}.`).join("")}`,
    );
    return EXIT.ok;
  }

  for (const secret of secrets) {
    await kube.apply(secretKind, secret);
    remark(`secret/${secret.metadata.name} written`);
  }
  await (existing
    ? kube.patch(backupPolicyKind, metadata, { spec: policy.spec })
    : kube.create(backupPolicyKind, policy));
  remark(`backuppolicy.refloat.dev/${metadata.name} ${existing ? "configured" : "created"}`);
  const database = (await getDatabase(kube, refOf(object))) as Database;
  const request = { namespace, database: name, name: options.name };
  const code = await runOperation(session, newBackup(request, database, policy), options);
  // The progress has pushed them off the screen.
  if (options.wait) remark(...problems.map((problem) => `Warning: ${problem}`));
  return code;
}

/** A daily backup, a window of a week, and a weekly drill, as far as a policy has none of its own. */
function defaults(storageName: string, existing: BackupPolicy | undefined): Partial<BackupPolicySpec> {
  const { schedules, retention, drills } = existing?.spec ?? {};
  return {
    schedules: schedules ?? [{ name: "daily", schedule: "@daily", storageName }],
    retention: retention ?? { window: "7d" },
    drills: drills ?? { schedule: "@weekly" },
  };
}

async function planSet(
  session: Session,
  set: StatefulSet,
  existing: BackupPolicy | undefined,
  options: ProtectOptions,
): Promise<Plan> {
  const { kube, namespace } = session;
  const { name } = set.metadata;
  const known = existing?.spec?.connection;
  const isGiven = [options.user, options.passwordSecret, options.container, options.replicas].some(Boolean);
  // A policy that was written for an upgrade need not say how to sign in.
  const isKnown = known && !isGiven && (existing?.spec?.storages || known.passwordSecret || known.accounts);
  const found = isKnown
    ? { connection: known }
    : await findConnection(session, set, { container: known?.container, ...options }, known?.engine);
  const connection = { ...known, ...found.connection };
  if (options.authoritySecret) connection.authoritySecret = parseKey(options.authoritySecret, "--authority-secret");
  const policy = { ...existing, spec: { storages: {}, ...existing?.spec, connection } } as BackupPolicy;
  const replicaSets = await Promise.all(
    (connection.replicaStatefulSets ?? []).map((one) => kube.get(statefulSetKind, { namespace, name: one })),
  );
  const database = readProtectedSet(
    set,
    policy,
    replicaSets.filter((one) => one !== undefined),
  );
  if (!database)
    throw new Refusal(
      "WrongEngine",
      `StatefulSet ${name} does not show what it runs. Set spec.connection.engine in its BackupPolicy.`,
    );
  requireStorage(database, options);

  const readSecret = readerWith(session, found.secret);
  const { problems, connection: seen } = await checkServer(session, database, readSecret).catch((error) => {
    // A forwarded port signs in from localhost, where the server may have another account of that name.
    if (error instanceof Refusal && error.reason !== "AccessDenied") throw error;
    const problem = `The server could not be checked from here, so the first backup will show what it lacks: ${messageOf(error)}`;
    return { problems: [problem], connection: {} as Connection };
  });
  connection.authoritySecret ??= seen.authoritySecret;
  connection.dataFolder = seen.dataFolder ?? connection.dataFolder;
  if (found.secret)
    problems.push(
      `The StatefulSet has passwords in the clear, which are copied to Secret ${found.secret.metadata.name}. When you change one, change it there too.`,
    );
  const { spec, secrets } = await planStorage(session, database, existing, options);
  return { spec: { ...spec, connection }, secrets: [...(found.secret ? [found.secret] : []), ...secrets], problems };
}

async function planPostgresCluster(
  session: Session,
  cluster: PostgresCluster,
  existing: BackupPolicy | undefined,
  options: ProtectOptions,
): Promise<Plan> {
  const { name, namespace } = cluster.metadata;
  const connection: Connection = {
    ...existing?.spec?.connection,
    ...(options.user && { user: options.user }),
    ...(options.passwordSecret && { passwordSecret: parseKey(options.passwordSecret) }),
    ...(options.authoritySecret && { authoritySecret: parseKey(options.authoritySecret, "--authority-secret") }),
  };
  const database = readProtectedCluster(cluster, {
    ...existing,
    spec: { ...existing?.spec, connection },
  } as BackupPolicy);
  requireStorage(database, options);
  const { user, notInPlace } = database.replicated;
  const password = database.passwords[user] as SecretRef;
  if (!(await secretReader(session.kube, namespace)({ ...password, optional: true }))) {
    const mend = `Add {name: postgres} to the spec.users of ${name}, or name a superuser with --user and --password-secret.`;
    throw new Refusal(
      "PasswordUnknown",
      `Tasks sign in as ${user}, and Secret ${password.secretName} does not have its password. ${mend}`,
    );
  }

  const { spec, secrets } = await planStorage(session, database, existing, options);
  return {
    spec: { ...spec, ...(Object.keys(connection).length > 0 && { connection }) },
    secrets,
    problems: notInPlace ? [notInPlace] : [],
  };
}

function requireStorage(database: Database, { storage, secret }: ProtectOptions): void {
  const hasOwn = Object.keys(database.storages).length > 0;
  if (hasOwn) matchStorage(database, storage);
  if (!storage && (!hasOwn || secret))
    throw badUsage("Say where the backups go: --storage s3://BUCKET/PREFIX or azure://CONTAINER/PREFIX.");
}

/** For a database that has its storages from its policy. */
async function planStorage(
  session: Session,
  database: Database,
  existing: BackupPolicy | undefined,
  options: ProtectOptions,
): Promise<Omit<Plan, "problems">> {
  if (Object.keys(database.storages).length === 0) {
    const { block, secrets } = await storageAt(
      session,
      options.storage as string,
      database.metadata.name,
      options.secret,
    );
    return {
      spec: {
        storages: { [STORAGE_NAME]: block },
        archive: { storageName: STORAGE_NAME },
        ...defaults(STORAGE_NAME, existing),
      },
      secrets,
    };
  }
  const storages = { ...database.storages };
  const matched = matchStorage(database, options.storage);
  const block = matched && storages[matched];
  // The environment's credentials may be a person's own, so they replace none unasked.
  if (block && options.secret) storages[matched] = await withSecret(session, block, options.secret);
  else if (block) remark(`Storage ${matched} keeps the credentials that it has. To give it others, add --secret.`);
  return { spec: { storages }, secrets: [] };
}

/** A Percona cluster has its storages and its archive in its own spec, which Refloat leaves to its owner. */
async function planCluster(
  database: Database,
  existing: BackupPolicy | undefined,
  { storage }: ProtectOptions,
): Promise<Plan> {
  const storageName = storage ? matchStorage(database, storage) : usualStorage(database, existing);
  findStorage(database, storageName, "--storage");
  const change = `Set spec.backup.pitr to {enabled: true, storageName: ${storageName}} on the cluster.`;
  const problems = database.archive.enabled
    ? []
    : [`It has no archive, so backups restore only as they were taken. ${change}`];
  return { spec: defaults(storageName as string, existing), secrets: [], problems };
}

/** The name of the database's storage whose URL or name is `wanted`. It refuses any other. */
function matchStorage(database: Database, wanted: string | undefined): string | undefined {
  const urls = Object.entries(database.storages).map(
    ([name, block]) =>
      [name, block.type === "filesystem" ? name : storageUrl(remoteStorage(database, name, "--storage"))] as const,
  );
  const found = urls.find((names) => names.includes(wanted?.replace(/\/+$/, "") ?? ""));
  if (found || !wanted) return found?.[0];
  const has = urls.length > 0 ? ` It has: ${urls.map(([, url]) => url).join(", ")}.` : "";
  throw new Refusal(
    "StorageNotFound",
    `${database.metadata.name} has no such storage. Add it to ${database.terms.storages} first.${has}`,
  );
}

async function freeName({ kube }: Session, { kind, metadata }: KubeObject): Promise<string> {
  return (await kube.get(backupPolicyKind, metadata)) ? `${metadata.name}-${kind.toLowerCase()}` : metadata.name;
}
