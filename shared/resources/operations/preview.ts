import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import { conditionSchema, fields, integer, OWN_VERSION, type Resource, text, time } from "../fields.ts";
import { targetRefSchema } from "../target-ref.ts";

/** The most is MySQL's own wait_timeout. */
export const IDLE_SECONDS = { least: 10, usual: 900, most: 8 * 3600 };

/** The account that a preview's client signs in as. It has no password, since only the tunnel leads to it. */
export const PREVIEW_USER = "refloat_reader";

export const previewSpec = fields({
  targetRef: targetRefSchema.describe("The database to look at, in the same namespace."),
  backupName: text.describe("The backup of that database to start from."),
  pitr: fields({
    type: text.describe("As in a Restore."),
    date: text.describe("YYYY-MM-DD HH:MM:SS in UTC. The copy stops before this second."),
    gtid: text.describe("The transaction to stop before. PostgreSQL: a transaction's id, or an LSN."),
    name: text.describe("For type point: the restore point's name."),
  }),
  upgradeName: text.describe("In place of a backup: the online Upgrade whose held copy to look at."),
  clientCertificate: text.describe("A self-signed certificate, as PEM. Only the holder of its key can connect."),
  idleSeconds: integer.describe(
    `The copy goes after so long without use: ${IDLE_SECONDS.least} to ${IDLE_SECONDS.most}. ${IDLE_SECONDS.usual} by default.`,
  ),
});

export const previewEndpointSchema = z.object({
  pod: text.optional().describe("The pod to forward the port from. The local platform has none."),
  port: integer.describe("A port on that pod's loopback address, which speaks TLS."),
  certificate: text.describe("The certificate that the copy shows there, as PEM."),
});

export const previewStatus = fields({
  state: text.describe("Starting, Restoring, Ready, Closing, Succeeded or Failed."),
  message: text.describe("What the preview is doing, or how it ended."),
  reason: text.describe("Once it has ended: Idle, Closed, HoldEnded, or one word for the cause."),
  backupName: text,
  endpoint: previewEndpointSchema.describe("Where the copy answers, while the state is Ready."),
  completed: time,
  conditions: z.array(conditionSchema),
});

export type PreviewSpec = z.infer<typeof previewSpec>;
export type PreviewEndpoint = z.infer<typeof previewEndpointSchema>;
export type PreviewStatus = z.infer<typeof previewStatus>;
export type Preview = Resource<PreviewSpec, PreviewStatus>;

export const previewKind: Kind<Preview> = { apiVersion: OWN_VERSION, kind: "Preview", plural: "previews" };
