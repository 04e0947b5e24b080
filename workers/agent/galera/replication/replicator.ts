import { isDeepStrictEqual } from "node:util";
import { LITERAL_MODE } from "../../../../shared/engines/mysql/system-users.ts";
import type { Session } from "../../engines/mysql/server/session.ts";
import {
  type Channel,
  REPLICATION_KEY,
  REVISION_KEY,
  type ReplicationOrder,
  type ReplicationReport,
} from "../../protocol/member-settings.ts";
import type { Vendor } from "../flavours.ts";
import type { Files } from "../start/mounted.ts";
import { ChannelFollower } from "./channel-follower.ts";
import { type ChannelState, DIALECTS, type Dialect, type Offer } from "./dialects.ts";
import { clusterPosition, SEED, takePosition } from "./mariadb-position.ts";

export function replicationOrder(files: Files): ReplicationOrder | undefined {
  const text = files[REPLICATION_KEY];
  return text ? (JSON.parse(text) as ReplicationOrder) : undefined;
}

export interface ReplicatingMember {
  name: string;
  vendor: Vendor;
  /** The identity that the member's server was started with. */
  identity: number;
  readOnly: boolean;
  /** One entry for each other member that answers: whether it runs channels. */
  askPeers(): Promise<boolean[]>;
}

type Result = Omit<ReplicationReport, "revision">;

/** One member's part in replication. Every member is read-only, and one runs the channels. */
export class Replicator {
  /** Told to other members, which do not start their channels meanwhile: each transaction would be applied twice. */
  replicating = false;
  readonly #member: ReplicatingMember;
  readonly #dialect: Dialect;
  readonly #followers = new Map<string, ChannelFollower>();
  #readOnly: boolean;
  #positioned = false;

  constructor(member: ReplicatingMember) {
    this.#member = member;
    this.#dialect = DIALECTS[member.vendor];
    this.#readOnly = member.readOnly;
  }

  /** Checks the channels once, and brings them in line with the order. The session must not log or replicate. */
  async follow(session: Session, files: Files, passwords: string[]): Promise<ReplicationReport | undefined> {
    const order = replicationOrder(files);
    if (!order) return undefined;
    for (const sql of LITERAL_MODE) await session.query(sql);
    const galera = await session.globals("STATUS", GALERA);
    const isChosen = order.replicator === this.#member.name && (galera.wsrep_cluster_status ?? "Primary") === "Primary";
    const wanted = isChosen ? order.channels : [];

    const states = await this.#removeOthers(session, wanted);
    const readOnly = order.channels.length > 0;
    if (readOnly || this.#readOnly) await setReadOnly(session, readOnly);
    this.#readOnly = readOnly;

    const revision = files[REVISION_KEY] ?? "";
    if (wanted.length === 0) {
      this.replicating = false;
      this.#positioned = false;
      return { revision, channels: [] };
    }
    const obstacle = await this.#obstacle(session, order, Number(galera.wsrep_cluster_size ?? 1));
    if (obstacle) return { revision, ...obstacle };
    const history = this.#member.vendor === "mariadb" ? galera.wsrep_cluster_state_uuid : undefined;
    const channels: Result["channels"] = [];
    for (const channel of wanted) {
      const follower = this.#followers.get(channel.name) ?? new ChannelFollower(channel, this.#dialect);
      this.#followers.set(channel.name, follower);
      const pinned = order.followed[channel.name]?.histories;
      const report = await follower.look({
        session,
        passwords,
        state: states.find(({ name }) => name === channel.name.toLowerCase()),
        sourceHistory: history && (pinned?.own === history ? pinned.source : follower.offer?.history),
        beforeStart: (offer) => this.#beforeStart(session, order, follower, offer),
      });
      const source = follower.offer?.history;
      if (report.followed && history && source) report.followed.histories = { own: history, source };
      channels.push(report);
    }
    return { revision, channels };
  }

  /** Removes each channel that is unlisted, changed, or not of this run's making. Returns the rest. */
  async #removeOthers(session: Session, wanted: Channel[]): Promise<ChannelState[]> {
    for (const [name, { channel }] of this.#followers) {
      if (!wanted.some((other) => isDeepStrictEqual(other, channel))) this.#followers.delete(name);
    }
    const ours = [...this.#followers.keys()].map((name) => name.toLowerCase());
    const states = (await session.query(this.#dialect.list)).map(this.#dialect.state);
    for (const { name } of states.filter((state) => !ours.includes(state.name))) {
      for (const sql of this.#dialect.remove(name)) await session.query(sql);
    }
    return states.filter(({ name }) => ours.includes(name));
  }

  async #obstacle(session: Session, order: ReplicationOrder, clusterSize: number): Promise<Result | undefined> {
    const all = (problem?: string): Result["channels"] => order.channels.map(({ name }) => ({ name, problem }));
    if (this.#member.vendor === "mariadb" && this.#member.identity !== order.identity) {
      if ((await clusterPosition(session)) === "") return { channels: all(), needsRestart: true };
      const mend = `${SEED}. If the source began as this cluster's replica, pause and resume this cluster instead`;
      return { channels: all(`This cluster still writes GTIDs in the same domain as any source. ${mend}`) };
    }
    if (this.replicating) return undefined;
    // The flag is set before the others are asked, so that of two members that ask at once, at least one backs off.
    this.replicating = true;
    const peers = await this.#member.askPeers();
    if (peers.length >= clusterSize - 1 && !peers.includes(true)) return undefined;
    this.replicating = false;
    return { channels: all("Another member may still be running it") };
  }

  async #beforeStart(session: Session, order: ReplicationOrder, own: ChannelFollower, offer: Offer): Promise<void> {
    if (this.#member.vendor === "mysql") {
      await session.query(`SET GLOBAL server_id = ${order.identity}`);
      return;
    }
    const rival = [...this.#followers.values()].find((other) => other !== own && other.offer?.domain === offer.domain);
    if (rival?.offer) {
      throw new Error(
        `Its source writes GTID domain ${offer.domain}, as channel ${rival.channel.name}'s does. Keep one`,
      );
    }
    if (!this.#positioned) await takePosition(session, order.identity, offer);
    this.#positioned = true;
  }
}

const GALERA = ["wsrep_cluster_status", "wsrep_cluster_size", "wsrep_cluster_state_uuid"];

/** Setting `read_only` waits for table locks, so its value is read first. */
async function setReadOnly(session: Session, readOnly: boolean): Promise<void> {
  const wanted = readOnly ? "ON" : "OFF";
  const { read_only } = await session.globals("VARIABLES", ["read_only"]);
  if (read_only !== wanted) await session.query(`SET GLOBAL read_only = ${wanted}`);
}
