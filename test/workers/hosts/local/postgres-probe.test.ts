import { expect, test } from "vitest";
import { unlessStopping } from "../../../../workers/hosts/local/postgres-probe.ts";

test("a probe that gets no answer is given up once the server is asked to stop", async () => {
  let looks = 0;
  await expect(unlessStopping(new Promise(() => {}), async () => ++looks === 2)).rejects.toThrow("about to be stopped");
  expect(looks).toBe(2);
});

test("a slow probe keeps its answer while nobody asks for a stop", async () => {
  const { promise, resolve } = Promise.withResolvers<{ version: string }>();
  const isStopping = async () => resolve({ version: "18" }) ?? false;
  expect(await unlessStopping(promise, isStopping)).toEqual({ version: "18" });
});
