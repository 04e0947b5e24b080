#!/usr/bin/env node
// The `refloat` command of a checkout or an installed package. The bundle runs in this very process, so signals reach it.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { prepareAndRun } from "./prepare.mjs";

prepareAndRun(async () => {
  const { currentBuild } = await import("./build.mjs");
  await import(pathToFileURL(join(await currentBuild(), "refloat.mjs")).href);
});
