import { expect, it } from "vitest";
import type { Database } from "../../../../shared/database/database.ts";
import { fallenBehind } from "../../../../workers/protection/archive/silence.ts";
import { database, segment, time, upTo } from "../../../support/numbered-history.ts";

it("a head that is written once a minute is behind only after that minute", () => {
  const asked = { metadata: database, archive: { intervalSeconds: 1 } } as unknown as Database;
  const isBehind = (second: number, seldom?: true) => {
    const head = { format: 1, database, position: upTo(100), completeUntil: time(95), seldom } as const;
    return fallenBehind(asked, { id: "t", head, segments: [segment(99, 100)] }, second * 1000) !== undefined;
  };
  expect([isBehind(150), isBehind(150, true), isBehind(180, true)]).toEqual([true, false, true]);
});
