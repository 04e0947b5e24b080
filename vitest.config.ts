import { defineConfig } from "vitest/config";

const MINUTE = 60_000;

export default defineConfig({
  test: {
    // A file of real tests runs several database servers, so more at once would only starve each other.
    maxWorkers: 2,
    teardownTimeout: MINUTE,
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["**/*.real.test.ts", "test/cluster/**", "test/compat/**", "test/package/**"],
          testTimeout: MINUTE,
        },
      },
      {
        test: {
          name: "real",
          include: ["test/**/*.real.test.ts"],
          exclude: ["test/cluster/**"],
          globalSetup: "test/support/global-setup.ts",
          env: { AWS_EC2_METADATA_DISABLED: "true", AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" },
          testTimeout: 5 * MINUTE,
          hookTimeout: 5 * MINUTE,
        },
      },
      {
        test: {
          name: "compat",
          include: ["test/compat/**/*.test.ts"],
          // Its files swap the API server's CRDs.
          fileParallelism: false,
          globalSetup: "test/support/global-setup.ts",
          env: { AWS_EC2_METADATA_DISABLED: "true", AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" },
          testTimeout: 5 * MINUTE,
          hookTimeout: 5 * MINUTE,
        },
      },
      {
        test: {
          name: "package",
          include: ["test/package/*.test.ts"],
          testTimeout: 30 * MINUTE,
          hookTimeout: 5 * MINUTE,
        },
      },
      {
        test: {
          name: "bench",
          include: ["test/bench/*.bench.ts"],
          globalSetup: "test/bench/global-setup.ts",
          env: { AWS_EC2_METADATA_DISABLED: "true", AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" },
          fileParallelism: false,
          testTimeout: 120 * MINUTE,
          hookTimeout: 120 * MINUTE,
        },
      },
    ],
  },
});
