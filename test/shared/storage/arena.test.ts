import fc from "fast-check";
import { expect, it } from "vitest";
import { Arena } from "../../../shared/storage/arena.ts";

it("never lends one byte to two holders, and serves everyone in order", async () => {
  const holder = fc.record({ size: fc.integer({ min: 1, max: 100 }), turns: fc.nat(5) });
  const property = fc.asyncProperty(fc.array(holder, { maxLength: 40 }), async (holders) => {
    const arena = new Arena(100);
    const served: number[] = [];
    await Promise.all(
      holders.map(async ({ size, turns }, index) => {
        const { bytes, release } = await arena.lease(size);
        served.push(index);
        bytes.fill(index);
        for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
        expect(bytes).toEqual(Buffer.alloc(size, index));
        release();
        release();
      }),
    );
    expect(served).toEqual([...holders.keys()]);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

it("serves the next in line when a waiter gives up, and refuses what could never fit", async () => {
  const arena = new Arena(10);
  await arena.lease(6);
  const stop = new AbortController();
  const [large, small] = [arena.lease(6, stop.signal), arena.lease(4)];
  stop.abort(new Error("gave up"));
  await expect(large).rejects.toThrow("gave up");
  expect((await small).bytes).toHaveLength(4);
  await expect(arena.lease(11)).rejects.toThrow(RangeError);
});
