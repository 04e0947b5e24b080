import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { flushingBehind } from "../../../../workers/agent/files/flush-behind.ts";

function folderWithLargeTable() {
  const folder = mkdtempSync(join(tmpdir(), "refloat-flush-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "shop"));
  const table = join(folder, "shop", "orders.ibd");
  for (const file of [table, join(folder, "small")]) writeFileSync(file, "x");
  truncateSync(table, 20e6);
  return { folder, table };
}

const untilCalled = (flush: () => unknown, times: number) =>
  vi.waitFor(() => expect(flush).toHaveBeenCalledTimes(times), 20_000);

test("a file is flushed each time that it has grown by much", async () => {
  const { folder, table } = folderWithLargeTable();
  const flush = vi.fn(async () => {});
  const fill = async () => {
    await untilCalled(flush, 1);
    truncateSync(table, 40e6);
    await untilCalled(flush, 2);
  };
  await flushingBehind(folder, fill, flush);
  expect(flush.mock.calls).toEqual([[table], [table]]);
});

test.each([
  ["EIO", true],
  ["ENOENT", false],
])("a flush that ends in %s fails the whole: %s", async (code, fails) => {
  const flush = vi.fn(() => Promise.reject(Object.assign(new Error(code), { code })));
  const filling = flushingBehind(folderWithLargeTable().folder, () => untilCalled(flush, 1), flush);
  expect(await filling.catch((error) => error.code)).toBe(fails ? code : undefined);
});

test("a failed flush stops the filling, and is given as the cause", async () => {
  const fill = async (flushFailed: AbortSignal) => {
    await once(flushFailed, "abort");
    throw new Error("The download was stopped.");
  };
  const filling = flushingBehind(folderWithLargeTable().folder, fill, () => Promise.reject(new Error("EIO")));
  await expect(filling).rejects.toThrow("EIO");
});
