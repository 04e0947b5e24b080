import { expect, test } from "vitest";
import { parseDuration } from "../../../shared/time/duration.ts";

test.each([
  ["90s", 90_000, 90_000],
  ["1h30m", 5_400_000, 5_400_000],
  ["1.5h", undefined, 5_400_000],
  ["2160h0m0s", 7_776_000_000, 7_776_000_000],
  ["1w1d", 691_200_000, undefined],
  ["5ms", undefined, 5],
  ["0", undefined, 0],
  ["+1s", undefined, 1000],
  ...["", "7", "-1h", "1 h", "1H", "1mo", "1constructor", "9999999h"].map((text) => [text, undefined, undefined]),
])("%j is %s ms in Refloat's own fields, and %s in those that Go reads too", (text, own, go) => {
  expect([parseDuration(text), parseDuration(text, "go")]).toEqual([own, go]);
});
