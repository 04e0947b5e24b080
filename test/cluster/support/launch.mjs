// Behind `npm run test:cluster`. Node 22.15 runs no TypeScript, so the harness is bundled first.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { CHECKOUT, DIST } from "../../../infra/bootstrap/checkout.mjs";
import { withSupportedNode } from "../../../infra/bootstrap/prepare.mjs";

withSupportedNode(async () => {
  const { build, stop } = await import("esbuild");
  // As deep as infra/bootstrap, so that the bundled CHECKOUT stays true.
  const outdir = join(DIST, "cluster");
  await build({
    absWorkingDir: CHECKOUT,
    entryPoints: { main: "test/cluster/support/main.ts", init: "test/cluster/support/node/init.ts" },
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    logLevel: "error",
  });
  await stop();
  await import(pathToFileURL(join(outdir, "main.mjs")).href);
});
