import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { ProgramFailed, runProgram } from "../../../../shared/process/run-program.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { readIfPresent } from "../../../../shared/storage/files.ts";
import type { Position } from "../../protocol/member-report.ts";
import type { Peer } from "../peers.ts";
import {
  allowBootstrap,
  clearData,
  clearForTransfer,
  forgetLastView,
  type GaleraState,
  recoveredState,
} from "./data-folder.ts";
import { initialise, provideConfiguredZone } from "./initialise.ts";
import type { ServerSettings } from "./server-files.ts";

export const OPTION_FILE = "/tmp/member.cnf";
const RECOVERY_LOG = "/tmp/recovery.log";

/** Readies the data folder to start a cluster, and returns the server's arguments. */
export async function prepareBootstrap(
  settings: ServerSettings,
  position: Position,
  signal: AbortSignal,
): Promise<string[]> {
  const { dataDir } = settings;
  if (position.kind === "partial") throw new Error("A member with half a state transfer cannot start a cluster.");
  if (position.kind === "empty") {
    await clearData(dataDir, "empty", DeletionProof.worthless(position.kind !== "empty"));
    await initialise(settings, signal);
  }
  if (position.kind === "restored") await provideConfiguredZone(settings, signal);
  await clearForTransfer(dataDir);
  await forgetLastView(dataDir);
  // A new history's UUID is on disk before the server starts, so that no crash can change it.
  await allowBootstrap(dataDir, position.kind === "known" ? position : { uuid: randomUUID(), seqno: 0 });
  return ["--wsrep-new-cluster", "--wsrep-cluster-address=gcomm://"];
}

/** Readies the data folder to join members that serve, and returns the server's arguments. */
export async function prepareJoin(settings: ServerSettings, position: Position, peers: Peer[]): Promise<string[]> {
  const addresses = peers.map(({ address }) => (address.includes(":") ? `[${address}]` : address));
  const cluster = `--wsrep-cluster-address=gcomm://${addresses.join(",")}`;
  // Even a member that knows its position gets a whole transfer, if the donor's cache no longer reaches back to it.
  await clearForTransfer(settings.dataDir);
  if (position.kind === "known" && peers.some(({ uuid }) => uuid === position.uuid)) {
    await forgetLastView(settings.dataDir);
    return [cluster, `--wsrep-start-position=${position.uuid}:${position.seqno}`];
  }
  // The data is deleted only if the peers agree on one history. With two, it is unclear which replaces it.
  const [first, last] = [peers[0], peers.at(-1)];
  await clearData(settings.dataDir, "partial", DeletionProof.succeeded(first?.uuid, last?.uuid));
  return [cluster];
}

/** Has the storage engine recover from a crash and tell its last Galera transaction. */
export async function recoverState(settings: ServerSettings, signal: AbortSignal): Promise<GaleraState> {
  await rm(RECOVERY_LOG, { force: true });
  // The server insists on an address, though a recovery ends before it would use one.
  const args = [
    `--defaults-file=${OPTION_FILE}`,
    "--wsrep-recover",
    "--wsrep-cluster-address=gcomm://",
    `--log-error=${RECOVERY_LOG}`,
  ];
  const printed = await runProgram(settings.installation.server, args, { signal }).catch((error: unknown) => {
    if (error instanceof ProgramFailed) return error.output;
    throw error;
  });
  const log = printed + ((await readIfPresent(RECOVERY_LOG)) ?? "");
  const state = recoveredState(log);
  if (state) return state;
  const errors = log.split("\n").filter((line) => line.includes("ERROR"));
  throw new Error(`The server could not recover its position: ${errors.slice(0, 4).join(" | ") || log.slice(-500)}`);
}
