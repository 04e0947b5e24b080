/** The dump's settings, and what makes its database, come within so many bytes. */
const HEAD_BYTES = 256 * 1024;

/** What pg_dump writes into every dump from a version on, and an older server refuses. */
const NEWER_WORDS = [
  { since: 17, words: /(?<=^SET idle_in_transaction_session_timeout = 0;\n)SET transaction_timeout = 0;\n/gm },
  { since: 15, words: /(?<=^CREATE DATABASE \S+ WITH TEMPLATE = template0 ENCODING = '\w+') LOCALE_PROVIDER = libc/gm },
];

/** A dump as a server of `version` takes it. After an upgrade's undo, the live server is older than the copy. */
export async function* forVersion(dump: AsyncIterable<Buffer>, version: number): AsyncGenerator<Buffer> {
  let head: Buffer | undefined = Buffer.alloc(0);
  for await (const chunk of dump) {
    if (!head) yield chunk;
    else {
      head = Buffer.concat([head, chunk]);
      if (head.length < HEAD_BYTES) continue;
      yield* withoutNewerWords(head, version);
      head = undefined;
    }
  }
  if (head) yield* withoutNewerWords(head, version);
}

/** Rows may hold any line, so nothing is touched from the first of them on. Latin-1 keeps every byte. */
function withoutNewerWords(head: Buffer, version: number): Buffer[] {
  const rowsAt = head.includes("\nCOPY ") ? head.indexOf("\nCOPY ") : head.length;
  let text = head.toString("latin1", 0, rowsAt);
  for (const { since, words } of NEWER_WORDS) if (version < since) text = text.replace(words, "");
  return [Buffer.from(text, "latin1"), head.subarray(rowsAt)];
}
