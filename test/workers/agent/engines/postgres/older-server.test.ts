import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { forVersion } from "../../../../../workers/agent/engines/postgres/tables/older-server.ts";

const IDLE = "SET idle_in_transaction_session_timeout = 0;\n";
const TIMEOUT = "SET transaction_timeout = 0;\n";
const create = (provider: string) =>
  `CREATE DATABASE d WITH TEMPLATE = template0 ENCODING = 'UTF8'${provider} LOCALE = 'C';\n`;
const PROVIDER = " LOCALE_PROVIDER = libc";

test.each([
  [18, IDLE + TIMEOUT + create(PROVIDER)],
  [16, IDLE + create(PROVIDER)],
  [14, IDLE + create("")],
])("a dump for PostgreSQL %i loses only what that version refuses, and no byte of a row", async (version, head) => {
  const original = IDLE + TIMEOUT + create(PROVIDER);
  for (const copies of [1, 5000]) {
    const rest = `-- \xe9\xff\nCOPY t (line) FROM stdin;\n${original.repeat(copies)}\\.\n`;
    const chunks = ((original + rest).match(/.{1,50}/gs) ?? []).map((text) => Buffer.from(text, "latin1"));
    const sent = await buffer(forVersion(Readable.from(chunks), version));
    expect(sent.toString("latin1")).toBe(head + rest);
  }
});
