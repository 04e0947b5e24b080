import { expect, test } from "vitest";
import { HealthWatch, type HealthWatchOptions } from "../../../functions/intake/machines/health-watch.ts";
import type { Kind } from "../../../shared/kube/kube-client.ts";
import { readSettings } from "../../../shared/settings.ts";

test("Cluster API's kinds are watched only by the leader, and only once a setting names MachineHealthCheck", () => {
  const watched = new Set<string>();
  const watch = ({ apiVersion, plural }: Kind) => {
    watched.add(`${apiVersion} ${plural}`);
    return { stop: () => watched.delete(`${apiVersion} ${plural}`) };
  };
  const start = (env: Record<string, string>) =>
    new HealthWatch({ settings: readSettings(env), kube: { watch } } as unknown as HealthWatchOptions);

  start({}).setLeading(true);
  expect([...watched]).toEqual([]);

  const on = start({ REFLOAT_ENABLED_KINDS: "MachineHealthCheck", REFLOAT_CLUSTER_API_VERSION: "v1alpha3" });
  on.setLeading(true);
  expect([...watched]).toEqual(
    ["machinehealthchecks", "clusters", "machines"].map((plural) => `cluster.x-k8s.io/v1alpha3 ${plural}`),
  );
  on.setLeading(false);
  expect([...watched]).toEqual([]);
});
