import { LRUCache } from "lru-cache";
import { readShown, type Shown } from "../../../shared/engines/mysql/greeting.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Pod } from "../../../shared/resources/workloads.ts";
import type { Member } from "../host.ts";

/*
 * A server that made its own certificate has its authority in no Secret, and makes another after a restore. A port
 * forwarded by the API server ends inside the very pod, so what the server shows there is what tasks then insist on.
 */

const TIMEOUT_MS = 5000;
/** A server can load another certificate without a restart. */
const FRESH_MS = 10 * 60_000;
/** Bitnami's image first runs a server of its own on localhost, which may show something else. */
const STARTING_FRESH_MS = 1000;
/** A node that is down costs each look its timeout. */
const FAULT_MS = 15_000;
const MEND = "Let Refloat's workers forward a port to it, or set spec.connection.authoritySecret in its BackupPolicy.";

type Look = { shown: Shown } | { fault: string; lasting: boolean };

/** By container, since MariaDB makes a new certificate at each start. */
const looks = new LRUCache<string, { look: Look; until: number }>({ max: 10_000 });

export async function withShownAuthority(
  kube: KubeClient,
  pod: Pod,
  container: string,
  member: Member,
): Promise<Member> {
  const status = pod.status?.containerStatuses?.find(({ name }) => name === container);
  const silent = { ...member, host: "", ready: false };
  if (!member.host || !status?.state?.running) return silent;
  const isSettled = member.ready && Date.now() - Date.parse(status.state.running.startedAt ?? "") > FRESH_MS;
  const id = `${pod.metadata.uid}/${status.restartCount}`;
  const look = await lookAt(kube, pod, member.port, id, isSettled ? FRESH_MS : STARTING_FRESH_MS);
  if (!look)
    return { ...silent, problem: member.problem ?? `${member.name} does not listen on localhost:${member.port} yet.` };
  if ("shown" in look) return { ...member, shown: look.shown };
  const unknown = `The certificate of ${member.name} could not be read (${look.fault}), so it was not sent the password.`;
  return { ...member, shown: { unknown: look.lasting ? `${unknown} ${MEND}` : unknown, lasting: look.lasting } };
}

/** Undefined while nothing listens. */
async function lookAt(
  kube: KubeClient,
  pod: Pod,
  port: number,
  id: string,
  freshMs: number,
): Promise<Look | undefined> {
  const last = looks.get(id);
  if (last && performance.now() < last.until) return last.look;
  const keep = (look: Look, ms: number): Look => {
    looks.set(id, { look, until: performance.now() + ms });
    return look;
  };
  try {
    const shown = await kube.withPortForward(pod.metadata, port, (address) =>
      readShown(address, AbortSignal.timeout(TIMEOUT_MS)),
    );
    return keep({ shown }, freshMs);
  } catch (error) {
    // What it showed before still stands, and a change would restart the archiver.
    if (last && "shown" in last.look) return keep(last.look, Math.min(freshMs, FAULT_MS));
    const fault = messageOf(error);
    if (/connection refused/i.test(fault)) return undefined;
    return keep({ fault, lasting: error instanceof Refusal || /\b403\b/.test(fault) }, FAULT_MS);
  }
}
