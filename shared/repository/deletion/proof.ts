import { Refusal } from "../../errors.ts";
import type { KubeObject, Metadata } from "../../kube/kube-client.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import { openBackup } from "../open-backup.ts";

/**
 * Why something may be deleted. Only the checks below make one, and each throws unless its claim holds now.
 * Archived binlogs never count as a copy of a database, since servers also write without logging.
 */
export class DeletionProof {
  readonly #claim: string;

  private constructor(claim: string) {
    this.#claim = claim;
  }

  toString(): string {
    return this.#claim;
  }

  /** A whole backup is in this folder: its manifest is sound, its key is at hand, and every part is there. */
  static async stored(store: ObjectStore, folder: string): Promise<DeletionProof> {
    await openBackup(store, folder);
    return new DeletionProof(`${store.url(folder)} is whole`);
  }

  /** Only a task can mount a backup's claim, so a worker goes by the claim's being there. */
  static claimed(claim: KubeObject | undefined, name: string): DeletionProof {
    return DeletionProof.#unless(!claim || !!claim.metadata.deletionTimestamp, `its claim ${name} exists`);
  }

  /** Other segments were just read, and hold every transaction of these. */
  static held(missing: number): DeletionProof {
    return DeletionProof.#unless(missing > 0, "other segments hold the same transactions");
  }

  /** A server that runs, or a folder that has taken over, was just seen to hold this very database. */
  static succeeded(expected: string | undefined, found: string | undefined): DeletionProof {
    return DeletionProof.#unless(
      !expected || found !== expected,
      `${expected} has taken over, where ${found} was found`,
    );
  }

  /** The backup's deletion was proved when it was retired, and the manifests just read name no user of its parts. */
  static unshared(user: string | undefined): DeletionProof {
    return DeletionProof.#unless(user !== undefined, "no other backup needs its parts");
  }

  /** No user has ever relied on the data: a copy that did not succeed, or a server without a database. */
  static worthless(hasValue: boolean): DeletionProof {
    return DeletionProof.#unless(hasValue, "it holds nothing of value");
  }

  /** The data's object was deleted, by a person or by retention with a proof of its own. */
  static requested({ kind, metadata }: Pick<KubeObject, "kind"> & { metadata: Partial<Metadata> }): DeletionProof {
    return DeletionProof.#unless(!metadata.deletionTimestamp, `${kind} ${metadata.name} has been deleted`);
  }

  static #unless(fails: boolean, claim: string): DeletionProof {
    if (fails) throw new Refusal("NotProved", `The data is kept, since it is not proved that ${claim}.`);
    return new DeletionProof(claim);
  }
}
