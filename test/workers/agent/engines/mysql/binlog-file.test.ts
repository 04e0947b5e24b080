import { mkdtempSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { BINLOG_MAGIC } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { BinlogFile } from "../../../../../workers/agent/engines/mysql/binlog/binlog-file.ts";

test("a write that fails once leaves no hole in the file", async () => {
  const folder = mkdtempSync(join(tmpdir(), "refloat-spool-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = await BinlogFile.create(join(folder, "spool"), Buffer.from("format,"));
  const addTransaction = async (text: string) => {
    await file.rollBack();
    file.append(Buffer.from(text));
    file.commit();
  };
  const anyHandle = await open(folder);
  const write = vi.spyOn(Object.getPrototypeOf(anyHandle), "write").mockRejectedValueOnce(new Error("ENOSPC"));
  onTestFinished(() => write.mockRestore());
  await anyHandle.close();

  await addTransaction("first,");
  await expect(file.flush()).rejects.toThrow("ENOSPC");
  await addTransaction("second");

  expect(await buffer(file.read())).toEqual(Buffer.concat([BINLOG_MAGIC, Buffer.from("format,first,second")]));
  await file.close();
});
