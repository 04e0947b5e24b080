import { expect, test } from "vitest";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { positionProblem } from "../../../../workers/agent/galera/replication/mariadb-position.ts";
import { replicaChannels } from "../../../../workers/hosts/pxc/replication/channels.ts";

const channelsOf = (...replicationChannels: object[]) =>
  replicaChannels({ spec: { pxc: { replicationChannels } } } as PxcCluster);
const good = { name: "east", sourcesList: [{ host: "a" }] };

test("sources are ordered by weight, with Percona's defaults, and a source cluster runs no channel", () => {
  const sourcesList = [{ host: "a", weight: 50 }, { host: "b" }, { host: "c", port: 3307, weight: 100 }];
  expect(channelsOf({ ...good, sourcesList })).toMatchObject([
    {
      sources: [
        { host: "b", port: 3306 },
        { host: "c", port: 3307 },
        { host: "a", port: 3306 },
      ],
      sourceRetryCount: 3,
      sourceConnectRetry: 60,
    },
  ]);
  expect(channelsOf({ name: "east", isSource: true })).toEqual([]);
});

test.each([
  [[good, { name: "west", isSource: true }], "the same isSource"],
  [[good, { ...good, name: "EAST" }], "[1].name repeats"],
  [[{ ...good, name: "it's" }], "[0].name is"],
  [[{ name: "east" }], "[0].sourcesList is empty"],
  [[{ ...good, sourcesList: [{ host: "a b" }] }], "sourcesList[0].host"],
  [[{ ...good, sourcesList: [{ host: "a", port: 70_000 }] }], "sourcesList[0].port"],
  [[{ ...good, configuration: { ssl: true } }], "configuration.ca"],
])("channels %j are refused", (channels, message) => {
  expect(() => channelsOf(...channels)).toThrow(message);
});

test.each([
  ["an empty one", "", "1", "1-1-9", true],
  ["one that was restored as a replica", "1-1-5,1200-1200-6", "1", "1-1-9", true],
  ["one with commits of its own", "1-1-5", "1", "1-1-9", false],
  ["the former source of its source", "1-1-9", "3400", "1-1-9,3400-3400-2", true],
  ["a former source that is ahead of its source", "1-1-10", "3400", "1-1-9,3400-3400-2", false],
])("a MariaDB replica may start if it is %s (%s from domain %s at %s): %s", (_, own, domain, position, mayStart) => {
  const offer = { source: { host: "a", port: 3306 }, password: "", tls: true, domain, position };
  expect(positionProblem(own, 1200, offer) === undefined).toBe(mayStart);
});
