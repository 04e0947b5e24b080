import { survivesStolenKey } from "../support/wiped-bucket.ts";

survivesStolenKey({ family: "postgres", harm: "deleteEverything", clones: true });
