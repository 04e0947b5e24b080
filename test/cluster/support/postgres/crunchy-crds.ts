import { poll } from "../../../../infra/stack/poll.ts";
import { crdKind, customResourceDefinitions } from "../../../../shared/resources/crds.ts";
import { pgUpgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import { upstreamDocuments } from "../../../compat/upstream.ts";
import { kube } from "../test-node.ts";

/** Puts the schemas of one folder of Crunchy's, or else Refloat's own, in place of the installed ones. */
export async function useCrunchyCrds(folder?: "crds" | "crds-latest") {
  const crds = folder
    ? upstreamDocuments(["crunchy"], folder).map(({ object }) => object)
    : customResourceDefinitions().filter(({ metadata }) => metadata.name.endsWith("crunchydata.com"));
  for (const { metadata, spec } of crds) {
    const id = { namespace: "", name: metadata.name };
    await kube.patch(crdKind, id, { spec: { versions: spec.versions } });
  }
  // The three differ in the newest version that they accept.
  await poll("the CRDs to take effect", async () => {
    return (await accepts(18)) === (folder !== "crds") && (await accepts(99)) === !folder;
  });
}

async function accepts(toPostgresVersion: number) {
  // No release serves this namespace.
  const metadata = { namespace: "default", name: "trial" };
  const spec = { postgresClusterName: "none", fromPostgresVersion: 14, toPostgresVersion };
  const created = await kube.create(pgUpgradeKind, { metadata, spec }).catch(() => undefined);
  await kube.delete(pgUpgradeKind, metadata);
  return created !== undefined;
}
