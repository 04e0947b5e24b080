import { fields, intOrString } from "../fields.ts";

export const bandwidthSchema = fields({
  backups: intOrString.describe("Bytes a second, such as 50Mi, that each backup or upgrade snapshot may upload."),
  drills: intOrString.describe("Bytes a second that each drill may download of its backup."),
});
