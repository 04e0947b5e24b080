import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import type { Kind } from "../../../../shared/kube/kube-client.ts";
import type { PgUpgrade } from "../../../../shared/resources/operations/upgrade.ts";
import type { ClusterWorld } from "../cluster-world.ts";
import { describeNamespace } from "../describe-namespace.ts";
import { POSTGRES_UPGRADE_IMAGE } from "../images/names.ts";

/** Upgrades of one database, as a user makes them. */
export function upgradesOf(world: ClusterWorld, kind: Kind<PgUpgrade>, database: string) {
  const condition = async (name: string, type: string) =>
    findCondition((await world.kube.get(kind, world.id(name)))?.status?.conditions, type);
  return {
    condition,

    create(name: string, spec: object = {}, annotations: Record<string, string> = {}) {
      const usual = {
        postgresClusterName: database,
        fromPostgresVersion: 14,
        toPostgresVersion: 18,
        image: POSTGRES_UPGRADE_IMAGE,
      };
      return world.kube.create(kind, { metadata: { ...world.id(name), annotations }, spec: { ...usual, ...spec } });
    },

    heldBy: (name: string, reason: string) =>
      world.waitFor(`${name} to show ${reason}`, async () => {
        const progressing = await condition(name, "Progressing");
        return progressing?.reason === reason && progressing;
      }),

    /** Waits for the end, and returns its message. */
    async ends(name: string, reason = "PGUpgradeSucceeded") {
      const end = await world.waitFor(`${name} to end`, () => condition(name, "Succeeded"), 600_000);
      if (end.reason !== reason) expect.fail(`${name}: ${end.message}\n${await describeNamespace(world.namespace)}`);
      return end.message;
    },
  };
}

export async function entriesOn(world: ClusterWorld, claim: string, inside = "") {
  return (await readdir(join(await world.volumeFolder(claim), inside))).sort();
}
