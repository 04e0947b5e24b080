import { DATABASE_KINDS, databaseView } from "../../../shared/api/database-view.ts";
import type { Database } from "../../../shared/database/database.ts";
import { findEncryption } from "../../../shared/database/encryption/encryption.ts";
import { isBackedUp, refOf } from "../../../shared/database/kinds.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { messageOf } from "../../../shared/errors.ts";
import { KubeError } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { bucketAt, inBucketTerms, readLocalSecret } from "../bucket/open-bucket.ts";
import { asItStands, type LivenessReader, livenessReader } from "../commands/read-liveness.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { isUrl } from "../program/invocation.ts";
import { type KubeOptions, listDatabases, notFound, openSession, parseDatabase, type Session } from "../session.ts";
import { print, show } from "../terminal/output.ts";
import { withProgress } from "../terminal/progress.ts";
import { columns } from "../terminal/text.ts";
import { type Check, check, type Finding, failed, ok, skipped, warning } from "./check.ts";
import { checkInstallation, unlessDenied } from "./installation.ts";
import { tryRestorable } from "./restorable.ts";
import { tryOwnRights } from "./rights.ts";
import { tryStorage } from "./storage.ts";

/** A database with only these problems is not broken, just not set up yet. */
const NOT_SET_UP = ["NoBackup", "NoBackupSinceRestore", "NoSchedule"];

export async function doctor(subject: string | undefined, options: KubeOptions): Promise<ExitCode> {
  const items = isUrl(subject)
    ? await checkBucket(subject)
    : await checkCluster(subject && parseDatabase(subject).name, options);
  const rows = items.map(({ result, name, message }) => [result === "failed" ? "FAILED" : result, name, message]);
  await show({ items }, options, () => print(...columns([["RESULT", "CHECK", "FINDING"], ...rows])));
  return items.some(({ result }) => result === "failed") ? EXIT.failed : EXIT.ok;
}

async function checkBucket(url: string): Promise<Check[]> {
  const { storage } = await bucketAt(url);
  return [
    await check("bucket", () =>
      tryStorage(storage, readLocalSecret()).catch((error) => Promise.reject(inBucketTerms(error))),
    ),
  ];
}

async function checkCluster(name: string | undefined, options: KubeOptions): Promise<Check[]> {
  let session: Session;
  const checks: Check[] = [];
  try {
    session = openSession(options);
    const rights = await tryOwnRights(session);
    checks.push(
      { name: "API server", ...ok(`${session.server} accepts your credentials.`) },
      { name: "your RBAC", ...rights },
    );
  } catch (error) {
    const refused = error instanceof KubeError && error.status === 401;
    const mend = refused ? "Sign in again, or renew the kubeconfig's credentials." : "Check --context and KUBECONFIG.";
    return [{ name: "API server", ...failed(`${messageOf(error).replace(/\.$/, "")}. ${mend}`) }];
  }
  checks.push(...(await checkInstallation(session, process.env)));
  const listing = await check("databases", () =>
    unlessDenied(
      withProgress(async (progress) => {
        const all = await listDatabases(session);
        const databases = all.filter(({ metadata }) => !name || metadata.name === name);
        if (name && databases.length === 0) throw await notFound(session, DATABASE_KINDS, name);
        const livenessFor = livenessReader(session.kube, process.env);
        for (const [at, database] of databases.entries()) {
          progress.update(`Trying database ${at + 1} of ${databases.length}.`);
          checks.push(...(await checkDatabase(session, database, livenessFor)));
        }
        return databases.length > 0
          ? ok("")
          : skipped(`Namespace ${session.namespace} has none. Choose another with -n.`);
      }),
    ),
  );
  return listing.result === "ok" ? checks : [...checks, listing];
}

async function checkDatabase({ kube }: Session, database: Database, livenessFor: LivenessReader): Promise<Check[]> {
  const { namespace, name } = database.metadata;
  const policy = await findPolicy(kube, refOf(database));
  const {
    state,
    health,
    problem = "",
    stale,
    protection,
  } = await asItStands(databaseView(database, policy), livenessFor);
  const isBroken = state === "error" || protection?.problems?.some(({ type }) => !NOT_SET_UP.includes(type));
  let standing = ok(`It is ${state}.`);
  if (health === "critical" || health === "warning") standing = isBroken ? failed(problem) : warning(problem);
  const checks = [{ name, ...standing }];
  if (stale) checks.push({ name: `${name}: status`, ...failed(stale) });
  if (isBackedUp(database))
    checks.push(await check(`${name}: restore`, () => unlessDenied(tryRestorable(kube, database))));

  const places = Object.entries(database.storages).map(([storage, block]) => ({
    title: `storage ${storage}`,
    field: `${database.terms.storages}.${storage}`,
    block,
  }));
  if (policy?.spec?.storage)
    places.push({ title: "snapshot storage", field: "spec.storage", block: policy.spec.storage });
  for (const [at, { name: mirror = at, storage = {} }] of (policy?.spec?.mirrors ?? []).entries())
    places.push({ title: `mirror ${mirror}`, field: `spec.mirrors[${at}].storage`, block: storage });
  for (const { title, field, block } of places) {
    const attempt = async (): Promise<Finding> => {
      if (block.type === "filesystem") return skipped("Only a task can mount a claim. Take a backup to try it.");
      const storage = storageFromSpec(block, field);
      if (storage.type === "s3" && !storage.accessKeyId)
        return skipped("It signs in with a pod's cloud identity. Take a backup to try it.");
      return tryStorage(storage, secretReader(kube, namespace));
    };
    checks.push(await check(`${name}: ${title}`, () => unlessDenied(attempt())));
  }
  if (policy?.spec?.encryption) {
    const found = findEncryption(kube, refOf(database)).then(() => ok("Its Secret holds a valid key."));
    checks.push(await check(`${name}: encryption`, () => unlessDenied(found)));
  }
  return checks;
}
