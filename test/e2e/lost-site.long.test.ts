import { describe } from "vitest";
import { survivesLostSite } from "../support/lost-site.ts";

describe("PostgreSQL", () => survivesLostSite("postgres", "s3"));
describe("MySQL", () => survivesLostSite("mysql", "azure"));
