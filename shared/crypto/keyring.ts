import { createHmac } from "node:crypto";
import { Refusal } from "../errors.ts";
import type { ReadSecret, SecretRef } from "../kube/secret-ref.ts";

/** The keys for what is stored. New data takes the current one; old data may need any. */
export interface Encryption {
  current?: SecretRef;
  others: SecretRef[];
  required?: EncryptedData;
}

/** What is known to have been stored encrypted. Plain data in its place is refused. */
export interface EncryptedData {
  /** The folders of backups and snapshots. */
  folders: string[];
  /** For each timeline, the `to` of its last segment that was stored in the clear. */
  timelines: Record<string, number>;
}

export interface Key {
  /** Derived from the key itself, so it survives a renamed Secret and tells nothing of the key. */
  id: string;
  bytes: Buffer;
}

export interface Keyring {
  /** The keyring has a current key. */
  encrypts: boolean;
  required?: EncryptedData;
  /** Undefined where new data is stored in the clear. */
  current(): Promise<Key | undefined>;
  all(): Promise<Key[]>;
}

export const HOW_TO_MAKE_A_KEY = 'the output of "openssl rand -base64 32"';

/** Undefined unless the text is 32 bytes in base64 or hex. A passphrase is no key. */
export function parseKey(text: string): Key | undefined {
  const trimmed = text.trim();
  const encoding = /^[\da-f]{64}$/i.test(trimmed) ? "hex" : /^[\w+/-]{43}=?$/.test(trimmed) ? "base64" : undefined;
  if (!encoding) return undefined;
  const bytes = Buffer.from(trimmed, encoding);
  return { id: createHmac("sha256", bytes).update("refloat key id").digest("hex").slice(0, 16), bytes };
}

export function notAKey({ secretName, secretKey }: SecretRef): Refusal {
  return new Refusal(
    "InvalidEncryptionKey",
    `Entry "${secretKey}" of Secret "${secretName}" is not 32 bytes in base64 or hex. Set it to ${HOW_TO_MAKE_A_KEY}.`,
  );
}

/** Reads a Secret only when a key is needed, so that listing and deleting work without one. */
export function keyring({ current, others, required }: Encryption, readSecret: ReadSecret): Keyring {
  const known = new Map<SecretRef, Key | undefined>();
  const read = async (ref: SecretRef): Promise<Key | undefined> => {
    if (!known.has(ref)) known.set(ref, parseKey((await readSecret(ref)) ?? ""));
    return known.get(ref);
  };
  return {
    encrypts: current !== undefined,
    required,
    async current() {
      const key = current && (await read(current));
      if (current && !key) throw notAKey(current);
      return key;
    },
    async all() {
      const keys = await Promise.all([...(current ? [current] : []), ...others].map(read));
      return keys.filter((key) => key !== undefined);
    },
  };
}
