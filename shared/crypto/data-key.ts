import { type CipherGCM, createCipheriv, createDecipheriv, type DecipherGCM, randomBytes } from "node:crypto";
import { z } from "zod";
import { Refusal } from "../errors.ts";
import type { Key, Keyring } from "./keyring.ts";

export const TAG_SIZE = 16;

/** Stored beside encrypted data. */
export const envelopeSchema = z.object({
  algorithm: z.literal("AES-256-GCM"),
  keyId: z.string().regex(/^[\da-f]{16}$/),
  /** The data key, wrapped by the user's key as in RFC 3394. */
  dataKey: z.base64(),
  /** Authenticates the record that the envelope is part of. */
  tag: z.base64(),
});

export type Envelope = z.infer<typeof envelopeSchema>;

/** The bytes are not what the key's holder wrote at this place. */
export class NotAuthentic extends Error {
  override name = "NotAuthentic";
}

const WRAP = "id-aes256-wrap";
const WRAP_IV = Buffer.alloc(8, 0xa6);
const RECORD = 0;
const STEP = 256 * 1024;

/**
 * The random key of one manifest, pack or segment. Its messages are numbered from 1, and the number is the nonce,
 * so a message opens only at its own place. No number may be encrypted twice.
 */
export class DataKey {
  readonly #bytes: Buffer;
  readonly #owner: Key;

  private constructor(bytes: Buffer, owner: Key) {
    this.#bytes = bytes;
    this.#owner = owner;
  }

  /** Undefined where new data is stored in the clear. */
  static async create(keys: Keyring | undefined): Promise<DataKey | undefined> {
    const owner = await keys?.current();
    return owner && new DataKey(randomBytes(32), owner);
  }

  /** Throws a Refusal without the right key, and NotAuthentic unless `record` is the one that was sealed. */
  static async open(keys: Keyring | undefined, envelope: Envelope, record: string, url: string): Promise<DataKey> {
    const held = (await keys?.all()) ?? [];
    const owner = held.find(({ id }) => id === envelope.keyId);
    if (!owner) throw keyNotFound(url, envelope.keyId, held);
    try {
      const unwrap = createDecipheriv(WRAP, owner.bytes, WRAP_IV);
      const key = new DataKey(Buffer.concat([unwrap.update(envelope.dataKey, "base64"), unwrap.final()]), owner);
      key.decrypt(RECORD, Buffer.from(envelope.tag, "base64"), record);
      return key;
    } catch {
      throw new NotAuthentic("it was changed after it was encrypted");
    }
  }

  /** Wraps the data key and authenticates `record`. Call it once, since a nonce must not be reused. */
  seal(record: string): Envelope {
    const wrap = createCipheriv(WRAP, this.#owner.bytes, WRAP_IV);
    return {
      algorithm: "AES-256-GCM",
      keyId: this.#owner.id,
      dataKey: Buffer.concat([wrap.update(this.#bytes), wrap.final()]).toString("base64"),
      tag: this.encrypt(RECORD, Buffer.alloc(0), record).toString("base64"),
    };
  }

  /** Encrypts another data key as one of this key's messages. */
  wrap(number: number, other: DataKey): string {
    return this.encrypt(number, other.#bytes).toString("base64");
  }

  unwrap(number: number, wrapped: string): DataKey {
    return new DataKey(this.decrypt(number, Buffer.from(wrapped, "base64")), this.#owner);
  }

  /** The cipher text, followed by its tag. `context` is authenticated but not stored. */
  encrypt(number: number, bytes: Uint8Array, context = ""): Buffer {
    const cipher = this.#cipher(number).setAAD(Buffer.from(context));
    return Buffer.concat([cipher.update(bytes), cipher.final(), cipher.getAuthTag()]);
  }

  /** `message` ends in room for the tag. */
  encryptInPlace(number: number, message: Buffer): void {
    const cipher = this.#cipher(number);
    transformInPlace(cipher, message.subarray(0, -TAG_SIZE));
    message.set(cipher.getAuthTag(), message.length - TAG_SIZE);
  }

  decrypt(number: number, message: Buffer, context = ""): Buffer {
    return this.decryptInPlace(number, Buffer.from(message), context);
  }

  /** If it throws, `message` is left holding bytes that must not be used. */
  decryptInPlace(number: number, message: Buffer, context = ""): Buffer {
    try {
      const decipher = createDecipheriv("aes-256-gcm", this.#bytes, nonce(number), { authTagLength: TAG_SIZE });
      decipher.setAAD(Buffer.from(context)).setAuthTag(message.subarray(-TAG_SIZE));
      return transformInPlace(decipher, message.subarray(0, -TAG_SIZE));
    } catch {
      throw new NotAuthentic("it was changed, cut short or moved after it was encrypted");
    }
  }

  #cipher(number: number): CipherGCM {
    return createCipheriv("aes-256-gcm", this.#bytes, nonce(number));
  }
}

/** Works in small steps, since each allocates a buffer, and small ones are collected sooner. */
function transformInPlace(cipher: CipherGCM | DecipherGCM, bytes: Buffer): Buffer {
  for (let at = 0; at < bytes.length; at += STEP) bytes.set(cipher.update(bytes.subarray(at, at + STEP)), at);
  cipher.final();
  return bytes;
}

function nonce(number: number): Buffer {
  const bytes = Buffer.alloc(12);
  bytes.writeUIntBE(number, 6, 6);
  return bytes;
}

function keyNotFound(url: string, id: string, held: Key[]): Refusal {
  const ids = [...new Set(held.map((key) => key.id))];
  const given = ids.length > 0 ? `the keys given have the ids ${ids.join(", ")}` : "no key was given";
  return new Refusal(
    "EncryptionKeyNotFound",
    `${url} is encrypted with the key whose id is ${id}, and ${given}. Add that key to the Secret that the BackupPolicy's spec.encryption names, or give it with --key-file.`,
  );
}
