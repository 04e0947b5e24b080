import { expect, test } from "vitest";
import { KubeError } from "../../../../shared/kube/kube-client.ts";
import { memberLanes } from "../../../../workers/fleet/binding/apply/lanes.ts";
import { capturedLog } from "../../../support/captured-log.ts";
import { until } from "../../../support/until.ts";

test("a member that hangs holds no slot, gets one call at a time once it has failed, and is taken back when it answers", async () => {
  const inLane = memberLanes(capturedLog().log, 20);
  const calls: { resolve(): void; reject(error: Error): void }[] = [];
  const outcomes: string[] = [];
  const run = (id: string) =>
    inLane("b", id, async (callMember) => {
      const call = callMember(() => new Promise<void>((resolve, reject) => calls.push({ resolve, reject })));
      outcomes.push(`${id}: ${await call.then(() => "applied").catch((error) => error.reason ?? error.status)}`);
      return {};
    });

  expect(await run("one")).toHaveProperty("recheckMs");
  expect(await run("two")).toHaveProperty("recheckMs");
  expect(calls).toHaveLength(1);
  expect(await inLane("a", "one", (callMember) => callMember(async () => ({ idle: true })))).toEqual({ idle: true });

  calls[0]?.reject(new Error("no answer within 15 s"));
  await until(() => expect(outcomes).toEqual(["one: MemberUnreachable"]));
  await run("two");
  expect(await run("three")).toEqual({});
  expect(calls).toHaveLength(2);

  calls[1]?.reject(new KubeError(403, "forbidden"));
  await until(() => expect(outcomes.slice(1)).toEqual(["three: MemberUnreachable", "two: 403"]));
  await Promise.all([run("four"), run("five")]);
  expect(calls).toHaveLength(4);
});
