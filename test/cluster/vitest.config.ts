import { defineConfig } from "vitest/config";

const MINUTE = 60_000;

// `npm run test:cluster` runs this inside the node's network namespace.
export default defineConfig({
  test: {
    include: ["test/cluster/**/*.test.ts"],
    env: { AWS_EC2_METADATA_DISABLED: "true" },
    sequence: { shuffle: { tests: true }, seed: 1 },
    fileParallelism: false,
    testTimeout: 15 * MINUTE,
    hookTimeout: 10 * MINUTE,
  },
});
