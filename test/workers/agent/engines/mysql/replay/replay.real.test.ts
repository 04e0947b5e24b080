import { test } from "vitest";
import { replayCases } from "./cases.ts";
import { skipInMany } from "./random-history.ts";

const rig = replayCases("mysql");

test("skipping a random transaction gives what never running it does, or is refused", () => skipInMany(rig(), 1, 25));
