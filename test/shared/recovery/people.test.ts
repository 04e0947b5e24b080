import { test } from "vitest";
import { playModel } from "./play-model.ts";

test(
  "whatever people do in 1,000 sequences, the planner and retention keep every promise",
  () => playModel(1000),
  600_000,
);
