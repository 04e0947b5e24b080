import { newOperation } from "../../../shared/api/new-operations.ts";
import { newTunnelKeys } from "../../../shared/crypto/tunnel-keys.ts";
import type { Database, Family } from "../../../shared/database/database.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { targeting } from "../../../shared/resources/operations/operation-kinds.ts";
import { IDLE_SECONDS, PREVIEW_USER, type Preview, previewKind } from "../../../shared/resources/operations/preview.ts";
import { requireDatabase } from "../../connect/database-login.ts";
import { findHeldUpgrade } from "../commands/held-upgrade.ts";
import { clientFor, requireClient, runClient } from "../commands/sql-client.ts";
import { denied, type Rule } from "../doctor/rights.ts";
import { stopSignal } from "../processes/stop-signal.ts";
import { badUsage, EXIT } from "../program/exit-codes.ts";
import { type KubeOptions, openSession, requireBackedUp, type Session } from "../session.ts";
import { remark } from "../terminal/output.ts";
import { showSeconds } from "../terminal/text.ts";
import { untilEnded, untilOpen } from "./follow-preview.ts";
import { newPreview, type PreviewPoint, targetOfPreview } from "./new-preview.ts";
import { withTunnel } from "./tunnel.ts";

export interface PreviewOptions extends KubeOptions, PreviewPoint {
  engine?: Family;
  upgrade?: boolean;

  /** In milliseconds. */
  idle?: number;
}

/** Runs a client on a read-only copy that exists only meanwhile. Returns the client's exit status. */
export async function preview(name: string, options: PreviewOptions): Promise<number> {
  const target = options.upgrade ? undefined : targetOfPreview(options);
  const idleSeconds = idleSecondsOf(options);
  const session = openSession(options);
  const upgrade = options.upgrade ? await findHeldUpgrade(session, name) : undefined;
  const database = upgrade
    ? await requireDatabase(session.kube, { namespace: session.namespace, name }, "postgres")
    : await findDatabase(session, name, options.engine);
  // The copy may take an hour to build, so what would keep the client from it is looked for first.
  await requireClient(database);
  await requireRights(session);
  const keys = await newTunnelKeys();
  const caller = { clientCertificate: keys.cert, idleSeconds };
  const object = target
    ? await newPreview(session, database, target, options, caller)
    : newOperation(
        previewKind,
        { namespace: session.namespace, database: name },
        { ...targeting(refOf(database)), upgradeName: upgrade?.metadata.name, ...caller },
      ).object;

  const signal = stopSignal();
  const created = await session.kube.create(previewKind, object);
  remark(`preview.refloat.dev/${created.metadata.name} created`);
  try {
    const open = await untilOpen(session, created, signal);
    if (!open) return EXIT.interrupted;
    return await withTunnel(session, open.endpoint, keys, async ({ address, answers }) => {
      remark(`${open.message} It goes when the client ends, or after ${showSeconds(idleSeconds)} without use.`);
      if (signal.aborted) return EXIT.interrupted;
      const status = await runClient(clientFor(database, { ...address, user: PREVIEW_USER }));
      // The client can only say that it lost its connection.
      if (status !== 0 && !signal.aborted && !(await answers())) remark(await untilEnded(session, created));
      return status;
    });
  } finally {
    await close(session, created);
  }
}

function idleSecondsOf({ idle = IDLE_SECONDS.usual * 1000 }: PreviewOptions): number {
  const [seconds, { least, most }] = [idle / 1000, IDLE_SECONDS];
  if (seconds >= least && seconds <= most) return seconds;
  throw badUsage(`--idle is ${seconds}s. Set it to between ${showSeconds(least)} and ${showSeconds(most)}.`);
}

async function findDatabase(session: Session, name: string, engine: Family | undefined): Promise<Database> {
  if (!engine) return requireBackedUp(session, name);
  const { terms } = await requireDatabase(session.kube, { namespace: session.namespace, name }, engine);
  return requireBackedUp(session, `${terms.resource}/${name}`);
}

async function requireRights(session: Session): Promise<void> {
  const rules: Rule[] = [{ apiGroups: ["refloat.dev"], resources: ["previews"], verbs: ["create", "get", "delete"] }];
  // Outside the embedded stack nothing names the platform, and tasks are pods.
  if (process.env.REFLOAT_PLATFORM !== "local")
    rules.push({ apiGroups: [""], resources: ["pods/portforward"], verbs: ["get", "create"] });
  const missing = await denied(session, rules);
  if (!missing) return;
  const problem = `In namespace ${session.namespace} you may not: ${missing}.`;
  throw new Refusal("NotAllowed", `${problem} Ask for a Role that allows these.`);
}

/** One that has failed has no copy any more, and stays for `refloat logs`. */
async function close({ kube }: Session, { metadata }: Preview): Promise<void> {
  try {
    if ((await kube.get(previewKind, metadata))?.status?.state === "Failed") return;
    await kube.delete(previewKind, metadata, { preconditions: { uid: metadata.uid } });
  } catch (error) {
    remark(`Preview ${metadata.name} was not deleted, so its copy goes once it is idle: ${messageOf(error)}`);
  }
}
