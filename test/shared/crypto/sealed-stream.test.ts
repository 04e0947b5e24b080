import { expect, it } from "vitest";
import { DataKey, NotAuthentic } from "../../../shared/crypto/data-key.ts";
import { keyring, parseKey } from "../../../shared/crypto/keyring.ts";
import { decryptStream, encryptStream } from "../../../shared/crypto/sealed-stream.ts";
import { chunked, collect, digest, joined, noise } from "../../support/bytes.ts";

const CHUNK = 256 * 1024;
const keys = keyring({ current: { secretName: "s", secretKey: "k" }, others: [] }, async () => "ab".repeat(32));
const newKey = async () => (await DataKey.create(keys)) ?? expect.fail("no key");

it.each([0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK])("a stream of %i bytes comes back as it was", async (size) => {
  const key = await newKey();
  const sealed = await joined(encryptStream(key, chunked(noise(size, 1))));
  expect(digest(await joined(decryptStream(key, chunked(sealed))))).toBe(digest(noise(size, 1)));
});

it("a stream is refused once whole chunks are dropped, moved, repeated or added", async () => {
  const key = await newKey();
  const [a, b, end] = await collect(encryptStream(key, chunked(noise(2 * CHUNK, 1))));
  for (const forged of [[], [a, b], [a, end], [b, a, end], [a, a, end], [a, b, end, end]])
    await expect(joined(decryptStream(key, chunked(Buffer.concat(forged))))).rejects.toThrow(NotAuthentic);
});

it("a key has one id however it is written, and a passphrase is no key", () => {
  const bytes = Buffer.alloc(32, 0xfb);
  const forms = [bytes.toString("hex").toUpperCase(), `${bytes.toString("base64")}\r\n`, bytes.toString("base64url")];
  expect(forms.map((form) => parseKey(form)?.bytes)).toEqual([bytes, bytes, bytes]);
  expect(["", "correct horse battery staple", "ab".repeat(16)].map(parseKey)).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
