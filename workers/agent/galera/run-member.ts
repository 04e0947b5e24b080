import { randomUUID } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { readIfPresent } from "../../../shared/storage/files.ts";
import { throwawayPassword } from "../engines/mysql/server/private-server.ts";
import { forgetTimelineStart } from "../engines/mysql/server/timeline-start.ts";
import { MEMBER_ENV, type MemberInput, NOT_ANSWERING } from "../protocol/member-report.ts";
import { MOUNT_DIRS } from "../protocol/member-settings.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { findInstallation } from "./flavours.ts";
import { GaleraServer } from "./galera-server.ts";
import { MemberLog, printer } from "./member-log.ts";
import { type Peer, type Standing, serveReadiness, servingPeers } from "./peers.ts";
import { readConfiguration } from "./start/configuration.ts";
import { markComplete, readPosition } from "./start/data-folder.ts";
import { mounted } from "./start/mounted.ts";
import { ACCOUNTS_FILE, prepareRun, type ServerRun } from "./start/prepare-run.ts";
import { OPTION_FILE, prepareBootstrap, prepareJoin, recoverState } from "./start/prepare-start.ts";
import { optionFile, type ServerSettings } from "./start/server-files.ts";
import type { Mounts, Upkeep } from "./upkeep.ts";

const WAITING_POLL_MS = 250;
const SERVING_POLL_MS = 1000;
/** Galera mends a short partition by itself. After this long the member stops, so that its position can be weighed. */
const NON_PRIMARY_LIMIT_MS = 15_000;

const ALONE_LIMIT_MS = 20_000;

/** How the server is to start. It has no peers when it starts the cluster. */
interface Start {
  args: string[];
  peers: Peer[];
}

interface Member {
  input: MemberInput;
  settings: ServerSettings;
  mounts: Mounts;
  log: MemberLog;
  signal: AbortSignal;
  standing: Standing;
  /** While a server runs. */
  run?: ServerRun;
}

/**
 * The database container's entrypoint. A member joins any peer that serves, and starts a cluster only on its
 * worker's order. It ends on SIGTERM, or with an error when its server ends by itself.
 */
export async function runMember(input: MemberInput, context: AgentContext): Promise<void> {
  const member = await describeMember(input, context);
  const readiness = await serveReadiness(input.cluster, () => ({
    ...member.standing,
    identity: member.run?.identity,
    replicating: member.run?.replicator.replicating,
  }));
  try {
    while (!member.signal.aborted) await serve(member, await waitForCluster(member));
  } catch (error) {
    if (!member.signal.aborted) throw error;
  } finally {
    readiness.close();
  }
}

async function describeMember(input: MemberInput, context: AgentContext): Promise<Member> {
  const installation = findInstallation(process.env.PATH ?? "");
  const settings: ServerSettings = {
    installation,
    dataDir: context.setting("dataDir"),
    clusterName: `${input.cluster.split("/").at(-1)}-pxc`,
    name: process.env[MEMBER_ENV.name] ?? "",
    address: process.env[MEMBER_ENV.address] ?? "",
    memberPassword: throwawayPassword(),
    configuration: await readConfiguration(input, installation.flavour),
  };
  const mounts = {
    passwords: mounted(MOUNT_DIRS.passwords),
    tls: mounted(MOUNT_DIRS.tls),
    replication: mounted(MOUNT_DIRS.replication),
  };
  const log = new MemberLog(printer(input.logFile), [settings.memberPassword]);
  return { input, settings, mounts, log, signal: context.signal, standing: {} };
}

/** Waits for a peer to join or for the order to bootstrap. */
async function waitForCluster({ input, settings, log, signal }: Member): Promise<Start> {
  log.report({ phase: "recovering" });
  // A recovery talks to nobody, so it needs no certificates.
  await writeFile(OPTION_FILE, optionFile(settings), { mode: 0o600 });
  const position = await readPosition(settings.dataDir, () => recoverState(settings, signal));
  const ticket = randomUUID();
  for (;;) {
    const peers = await servingPeers(input);
    if (peers.length > 0) {
      log.report({ phase: "starting", doing: "joining the cluster and receiving its state" });
      return { peers, args: await prepareJoin(settings, position, peers) };
    }
    if ((await readIfPresent(input.orderFile)) === ticket) {
      log.report({ phase: "starting", doing: "starting the cluster" });
      return { peers, args: await prepareBootstrap(settings, position, signal) };
    }
    log.report({ phase: "waiting", ticket, position });
    await sleep(WAITING_POLL_MS, undefined, { signal });
  }
}

/** Runs the server until the member is asked to stop or has lost the primary component. */
async function serve(member: Member, start: Start): Promise<void> {
  const { settings, log, signal } = member;
  const run = await prepareRun(member, start.peers);
  member.run = run;
  signal.throwIfAborted();
  const args = [`--defaults-file=${OPTION_FILE}`, `--init-file=${ACCOUNTS_FILE}`, ...start.args];
  const server = new GaleraServer(settings.installation.server, args, settings.memberPassword, log);
  try {
    if (start.peers.length > 0) await awaitTransfer(member, server, start.peers);
    await watch(member, server, run.upkeep);
    if (!server.running) throw new Error(`The server ${await server.ended}: ${log.cause()}`);
  } finally {
    member.standing = {};
    run.upkeep.end();
    await server.stop();
    member.run = undefined;
    await rm(ACCOUNTS_FILE, { force: true });
  }
}

/** A joiner answers no query until it has its state, and would ask a cluster that has gone for it for ever. */
async function awaitTransfer({ input, signal }: Member, server: GaleraServer, peers: Peer[]): Promise<void> {
  let lastSeen = Date.now();
  while (server.running && !(await server.status())) {
    const isDue = Date.now() - lastSeen > ALONE_LIMIT_MS / 4;
    if (isDue && (await servingPeers(input, peers)).length > 0) lastSeen = Date.now();
    // Ending the container also ends the transfer's programs.
    if (Date.now() - lastSeen > ALONE_LIMIT_MS)
      throw new Error("The cluster stopped serving while this member joined.");
    await sleep(WAITING_POLL_MS, undefined, { signal });
  }
}

async function watch(member: Member, server: GaleraServer, upkeep: Upkeep): Promise<void> {
  const { settings, log, signal } = member;
  let nonPrimarySince: number | undefined;
  let hasServed = false;
  while (server.running) {
    const status = await server.status();
    if (status?.ready) {
      if (!member.standing.uuid)
        await Promise.all([markComplete(settings.dataDir), forgetTimelineStart(settings.dataDir)]);
      await upkeep.begin();
      log.report({ phase: "serving", uuid: status.uuid, version: status.version, inEffect: upkeep.inEffect });
    } else if (status) {
      const doing = status.primary ? `catching up (${status.state})` : "cut off from the primary component";
      log.report({ phase: "starting", doing });
    } else if (hasServed) {
      log.report({ phase: "starting", doing: NOT_ANSWERING });
    }
    hasServed ||= Boolean(status?.ready);
    member.standing = status?.ready
      ? { uuid: status.uuid, takesClients: status.takesClients, synced: status.synced }
      : { stuck: hasServed && !status };
    nonPrimarySince = status && !status.primary ? (nonPrimarySince ?? Date.now()) : undefined;
    if (nonPrimarySince && Date.now() - nonPrimarySince > NON_PRIMARY_LIMIT_MS) return;
    // A server's end is told to the proxies at once.
    await server.endedWithin(status?.ready ? SERVING_POLL_MS : WAITING_POLL_MS, signal);
  }
}
