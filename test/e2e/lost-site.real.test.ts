import { survivesLostSite } from "../support/lost-site.ts";

survivesLostSite("mysql", "s3", { inFull: false });
