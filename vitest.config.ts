import { defineConfig } from "vitest/config";
import { SlowestFirst } from "./test/support/slowest-first.ts";

const MINUTE = 60_000;
const env = { AWS_EC2_METADATA_DISABLED: "true" };
const withServers = {
  globalSetup: "test/support/global-setup.ts",
  env,
  testTimeout: 5 * MINUTE,
  hookTimeout: 5 * MINUTE,
};
/** As the bundler reads it. */
const yamlAsText = {
  name: "yaml-as-text",
  transform: (text: string, id: string) => (id.endsWith(".yaml") ? `export default ${JSON.stringify(text)}` : null),
};

export default defineConfig({
  test: {
    // A file of real tests spends half of its time waiting, so two cores carry four.
    maxWorkers: 4,
    // Tests run in a shuffled order, so that none comes to depend on another. `--sequence.seed` tries other orders.
    sequence: { sequencer: SlowestFirst, shuffle: { tests: true }, seed: 1 },
    teardownTimeout: MINUTE,
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["**/*.{real,long}.test.ts", "test/cluster/**", "test/compat/**", "test/package/**"],
          env,
          testTimeout: MINUTE,
        },
      },
      {
        plugins: [yamlAsText],
        test: { ...withServers, name: "real", include: ["test/**/*.real.test.ts"], exclude: ["test/cluster/**"] },
      },
      { test: { ...withServers, name: "long", include: ["test/**/*.long.test.ts"] } },
      // Its files swap the API server's CRDs.
      { test: { ...withServers, name: "compat", include: ["test/compat/**/*.test.ts"], fileParallelism: false } },
      // Each of its files runs `npm pack`, which writes dist/package anew.
      {
        test: {
          name: "package",
          include: ["test/package/*.test.ts"],
          env,
          fileParallelism: false,
          testTimeout: 30 * MINUTE,
        },
      },
      {
        test: {
          name: "bench",
          include: ["test/bench/*.bench.ts"],
          globalSetup: "test/bench/global-setup.ts",
          env,
          fileParallelism: false,
          testTimeout: 120 * MINUTE,
          hookTimeout: 120 * MINUTE,
        },
      },
    ],
  },
});
