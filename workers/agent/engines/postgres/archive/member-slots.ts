import { DEFAULT_HOLD_BYTES, type LogHold } from "../../../../../shared/database/database.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { NewTimeline } from "../../../archive/timeline-end.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { Address, ArchiverInput } from "../../access.ts";
import { type Primary, readState } from "../server/primary.ts";
import { Session } from "../server/session.ts";
import { ArchiveSlot } from "./slot.ts";

const SLOTS_EVERY_MS = 2000;

/** The slots on the primary and on each replica. Tending them never holds the stream up. */
export class MemberSlots {
  readonly own: ArchiveSlot;
  readonly #primary: Primary;
  readonly #input: ArchiverInput & { hold: LogHold };
  readonly #context: AgentContext;
  readonly #others = new Map<Address, ArchiveSlot>();
  #notBefore = 0;
  #isClosed = false;
  #fault?: unknown;

  constructor(primary: Primary, input: ArchiverInput, context: AgentContext) {
    this.#primary = primary;
    this.#input = { hold: { bytes: DEFAULT_HOLD_BYTES }, ...input };
    this.#context = context;
    this.own = new ArchiveSlot(primary.session, this.#input.hold);
  }

  tend(lsn: number): void {
    if (performance.now() < this.#notBefore) return;
    this.#notBefore = Number.POSITIVE_INFINITY;
    const replicas = this.#input.access.members.filter((address) => address !== this.#primary.session.address);
    const own = this.own.advance(lsn).catch((error) => {
      if (error instanceof Refusal) this.#fault = error;
    });
    void Promise.all([own, ...replicas.map((address) => this.#tendReplica(address, lsn))]).then(() => {
      this.#notBefore = performance.now() + SLOTS_EVERY_MS;
    });
  }

  throwIfReplaced(): void {
    if (this.#fault) throw this.#fault;
  }

  close(): void {
    this.#isClosed = true;
    for (const { session } of this.#others.values()) session.close();
  }

  async #tendReplica(address: Address, lsn: number): Promise<void> {
    const { access, hold } = this.#input;
    let slot = this.#others.get(address);
    try {
      slot ??= new ArchiveSlot(await Session.open(address, access, this.#context.readSecret), hold);
      this.#others.set(address, slot);
      const { systemId, number } = await readState(slot.session);
      if (systemId !== this.#primary.systemId) return;
      // A primary that is cut off from its clients may still answer the archiver.
      if (number && number > this.#primary.number)
        this.#fault = new NewTimeline(`${address.name} has become the primary`);
      else if (!number) await slot.advance(lsn);
    } catch {
      // A replica that is down keeps its bounded slot, and is tried again.
      slot?.session.close();
      this.#others.delete(address);
    } finally {
      if (this.#isClosed) slot?.session.close();
    }
  }
}
