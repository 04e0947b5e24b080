import { type NewOperation, newOperation } from "../../../shared/api/new-operations.ts";
import { namespaceName } from "../../../shared/api/requests.ts";
import { REDACTED } from "../../../shared/database/definition/redact.ts";
import { type DatabaseRef, PROTECTABLE_KINDS } from "../../../shared/database/kinds.ts";
import { versionsAnnotation } from "../../../shared/database/lock.ts";
import { Refusal } from "../../../shared/errors.ts";
import {
  isConflict,
  isNotFound,
  type Kind,
  type ObjectName,
  unlessForbidden,
} from "../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import { AS_CLONE, ENCRYPTION_SECRET, TIMELINE } from "../../../shared/resources/annotations.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { targeting } from "../../../shared/resources/operations/operation-kinds.ts";
import { restoreKind } from "../../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import type { StorageBlock } from "../../../shared/storage/storage-from-spec.ts";
import { versionsAsked } from "../bucket/bucket-versions.ts";
import { copyStorage, type NewSecret } from "../bucket/copy-storage.ts";
import { type OperationOptions, runOperation } from "../commands/run-operation.ts";
import { badUsage, EXIT, type ExitCode } from "../program/exit-codes.ts";
import { isUrl } from "../program/invocation.ts";
import { openSession } from "../session.ts";
import { describePlan } from "../terminal/describe-plan.ts";
import { remark } from "../terminal/output.ts";
import { CLONE_LABEL, cloneObjects, type Wanted } from "./objects.ts";
import { fromBucket, fromDatabase, refuseNodeAccess, type Source, type SourceOptions } from "./source.ts";

export interface CloneOptions extends OperationOptions, SourceOptions {}

/** A StatefulSet's pods carry its name and a hash in one label. */
const NAME = /^[a-z]([a-z0-9-]{0,50}[a-z0-9])?$/;

export async function clone(from: string, newName: string, options: CloneOptions): Promise<ExitCode> {
  const session = openSession(options);
  const { kube } = session;
  const [name = "", namespace = session.namespace, extra] = newName.split("/").reverse();
  if (!NAME.test(name) || !namespaceName.safeParse(namespace).success || extra !== undefined)
    throw badUsage(
      "Write the new database as NAME or NAMESPACE/NAME. A name has up to 52 lower-case letters, digits and dashes.",
    );
  if (!isUrl(from) && (options.cluster || options.binlogs || options.keyFile || versionsAsked(options)))
    throw badUsage("--cluster, --binlogs, --key-file and --versions go only with a bucket's URL. Leave them out.");
  const id = { namespace, name };
  for (const kind of PROTECTABLE_KINDS) if (await kube.get(kind, id).catch(unlessForbidden)) throw taken(kind, id);
  const source = isUrl(from)
    ? await fromBucket(from, options)
    : await fromDatabase(session, from, options, namespace !== session.namespace);
  const { definition, plan } = source;
  if (isUrl(from)) refuseNodeAccess(definition);
  const objects = await cloneObjects(kube, source, id);
  const { restore, lent } = await restoreOf(source, { ...id, kind: definition.kind }, options);
  const all = [...objects, ...lent.map((object) => ({ kind: secretKind, object }))];

  remark(
    ...describePlan({
      ...plan,
      leftBehind: undefined,
      warnings: plan.warnings.filter((warning) => !/\bevents?\b/.test(warning)),
    }),
  );
  const images = new Set(JSON.stringify(definition.object).match(/(?<="image":")[^"]+/g));
  remark(
    `  Runs      ${[...images].join(", ") || "the default image"}`,
    `  Creates   ${all.map(showObject).join(", ")}, in namespace ${namespace}`,
  );
  if (definition.leftOut.length > 0) remark(`  Without   ${definition.leftOut.join(", ")}`);
  const redacted = objects.filter(({ object }) => JSON.stringify(object).includes(REDACTED));
  if (redacted.length > 0)
    remark(
      `Warning: In ${redacted.map(showObject).join(" and ")}, the word ${REDACTED} stands where a password was. Put one there if the server needs it.`,
    );
  // Nothing is created unless all of it can be.
  for (const { kind, object } of [...all, restore]) {
    await kube.dryRunCreate(kind, object).catch((error) => {
      if (isNotFound(error) && /namespaces/.test(error.message))
        throw new Refusal("NamespaceNotFound", `There is no namespace ${namespace}. Create it first.`);
      throw isConflict(error) ? taken(kind, { namespace, name: object.metadata.name }) : error;
    });
  }
  const there = openSession({ ...options, namespace: namespace === session.namespace ? options.namespace : namespace });
  const kinds = [...new Set(all.map(({ kind }) => kind.plural))].join(",");
  const code = await runOperation(there, restore, options, {
    async before() {
      for (const { kind, object } of all) await kube.create(kind, object);
    },
    async after(created) {
      const ownerReferences = [{ ...ownerReference(created), controller: false }];
      for (const { metadata } of lent)
        await kube.patch(secretKind, { namespace, name: metadata.name }, { metadata: { ownerReferences } });
    },
  });
  if (options.dryRun) return code;
  const hasEnded = options.wait && (code === EXIT.ok || code === EXIT.failed);
  for (const { metadata } of hasEnded ? lent : []) await kube.delete(secretKind, { namespace, name: metadata.name });
  if (!hasEnded && lent.length > 0)
    remark("Once the restore has ended, delete it: the Secrets with which it reads the bucket go with it.");
  if (code === EXIT.failed)
    remark(`To remove what was made: kubectl -n ${namespace} delete ${kinds} -l ${CLONE_LABEL}=${name}`);
  if (hasEnded && code === EXIT.ok) {
    const made = objects.filter(({ kind }) => kind === secretKind).map(({ object }) => object.metadata.name);
    const secrets =
      definition.kind === pxcClusterKind.kind
        ? [`${name}-secrets`]
        : definition.kind === postgresClusterKind.kind
          ? [`${name}-pguser-postgres`]
          : made;
    if (secrets.length > 0)
      remark(
        `Its passwords are in Secret ${secrets.join(" and ")}. Accounts that no Secret names have the passwords that they had.`,
      );
    const resource = definition.kind === pxcClusterKind.kind ? "pxc" : definition.kind.toLowerCase();
    remark(
      `Nothing backs ${name} up yet. To protect it: ${there.command("protect", `${resource}/${name}`, "--storage", "URL")}`,
    );
  }
  return code;
}

/** The clone's restore. From another namespace or a bucket, it is lent copies of the Secrets that it reads with. */
async function restoreOf(
  source: Source,
  into: DatabaseRef,
  options: CloneOptions,
): Promise<{ restore: NewOperation; lent: NewSecret[] }> {
  const { namespace, name } = into;
  const { plan, readSecret, destination } = source;
  const annotations: Record<string, string> = {
    [AS_CLONE]: "true",
    ...versionsAnnotation(source.versions),
    ...(plan.timeline && { [TIMELINE]: plan.timeline }),
  };
  const request = { namespace, database: name, name: options.name };
  if (source.namespace === namespace) {
    const spec = { ...targeting(into), backupName: plan.backup.name, pitr: plan.pitr };
    return { restore: newOperation(restoreKind, request, spec, annotations), lent: [] };
  }
  if (!isUrl(destination))
    throw new Refusal(
      "InvalidSource",
      `Backup ${plan.backup.name} is on a volume, which no other namespace can mount. Take one to a bucket.`,
    );
  const idOf = (what: string): ObjectName => ({ namespace, name: `${name}-clone-${what}` });
  const backups = await copyStorage(source.backupStorage, readSecret, idOf("backups"));
  const binlogs =
    plan.pitr && source.archiveStorage && (await copyStorage(source.archiveStorage, readSecret, idOf("binlogs")));
  const values = await Promise.all(source.keys.map((ref) => readSecret(ref)));
  const stringData = Object.fromEntries(values.flatMap((key, at) => (key ? [[`key${at}`, key]] : [])));
  const keys = Object.keys(stringData).length > 0 ? { metadata: idOf("keys"), stringData } : undefined;
  if (keys) annotations[ENCRYPTION_SECRET] = keys.metadata.name;
  const placeOf = ({ s3, azure, verifyTLS }: StorageBlock): object => ({ s3, azure, verifyTLS });
  const spec = {
    ...targeting(into),
    backupSource: { destination, ...placeOf(backups.block) },
    pitr: plan.pitr && { ...plan.pitr, backupSource: binlogs && placeOf(binlogs.block) },
  };
  const lent = [backups.secret, binlogs?.secret, keys].filter((secret) => secret !== undefined);
  const labelled = lent.map((secret) => ({
    ...secret,
    metadata: { ...secret.metadata, labels: { [CLONE_LABEL]: name } },
  }));
  return { restore: newOperation(restoreKind, request, spec, annotations), lent: labelled };
}

function showObject({ kind, object }: Wanted): string {
  return `${kind.kind} ${object.metadata.name}`;
}

function taken({ kind }: Kind, { namespace, name }: ObjectName): Refusal {
  return new Refusal(
    "NameTaken",
    `${kind} ${name} exists in namespace ${namespace}, and a clone replaces nothing. Choose another name.`,
  );
}
