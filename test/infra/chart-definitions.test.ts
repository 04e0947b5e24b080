import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";
import { OPT_IN_QUEUES } from "../../shared/queue/work-key.ts";
import { customResourceDefinitions } from "../../shared/resources/crds.ts";

const FOLDER = join(CHECKOUT, "infra/chart/definitions");
const HEADER = "# Written by `npm run build:crds` from shared/resources. Do not edit.\n";

test("the chart's CRDs are those of the schemas; `npm run build:crds` writes them again", async () => {
  const files = [...OPT_IN_QUEUES.keys()];
  const crds = [undefined, ...OPT_IN_QUEUES.keys()].flatMap((kind) =>
    customResourceDefinitions(kind).map((crd) => ({ crd, file: join(kind ?? "", `${crd.metadata.name}.yaml`) })),
  );
  for (const { crd, file } of crds) {
    // Helm reads YAML 1.1, in which a bare `on` or `y` is no string.
    await expect(HEADER + stringify(crd, { version: "1.1" })).toMatchFileSnapshot(join(FOLDER, file));
    files.push(file);
  }
  expect(files).toEqual(expect.arrayContaining(await readdir(FOLDER, { recursive: true })));
});
