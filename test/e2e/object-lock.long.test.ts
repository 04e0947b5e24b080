import { describe } from "vitest";
import { survivesStolenKey } from "../support/wiped-bucket.ts";

describe("MySQL, overwritten", () => survivesStolenKey({ family: "mysql", harm: "overwriteEverything", clones: true }));
describe("MySQL, deleted", () => survivesStolenKey({ family: "mysql", harm: "deleteEverything", windowSeconds: 40 }));
describe("PostgreSQL, overwritten", () =>
  survivesStolenKey({ family: "postgres", harm: "overwriteEverything", windowSeconds: 40, clones: true }));
