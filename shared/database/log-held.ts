import { z } from "zod";
import type { KubeObject } from "../kube/kube-client.ts";
import { readAnnotation } from "../kube/read-annotation.ts";
import { LOG_HELD } from "../resources/annotations.ts";
import { type Connection, connectionSchema } from "../resources/policy/connection.ts";
import type { Database } from "./database.ts";

const logHeldSchema = z.object({ uid: z.string(), connection: connectionSchema });

export function logHeldOf(object: KubeObject): { connection: Connection } | undefined {
  const record = readAnnotation(object, LOG_HELD, logHeldSchema);
  return record?.uid === object.metadata.uid ? record : undefined;
}

/** The annotation for a database whose archiver is about to make a slot. */
export function withLogHeld(database: Database): Record<string, string> {
  return {
    [LOG_HELD]: JSON.stringify({
      uid: database.metadata.uid,
      connection: (database as { connection?: Connection }).connection ?? {},
    }),
  };
}
