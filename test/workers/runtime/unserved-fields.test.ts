import { expect, it } from "vitest";
import { unservedFields } from "../../../workers/runtime/unserved-fields.ts";

it("lists the outermost fields that no served path reaches, through maps and lists", () => {
  const spec = {
    pause: true,
    pxc: { size: 3, sizes: 1, resources: { limits: { cpu: 1 } } },
    pmm: { enabled: true, image: "pmm" },
    backup: { storages: { "eu.west": { s3: { bucket: "b" }, schedulerName: "s" } } },
    instances: [{ name: "a" }, { name: "b", replicas: 0 }],
  };
  expect(
    unservedFields(spec, ["pause", "pxc.size", "pxc.resources", "backup.storages.*.s3", "instances.name"]),
  ).toEqual(["spec.pxc.sizes", "spec.pmm", "spec.backup.storages.eu.west.schedulerName", "spec.instances[1].replicas"]);
});

it("passes over what asks for nothing, but not a flag that is false", () => {
  const spec = { a: {}, b: [], c: "", d: null, proxysql: { enabled: false, size: 3 }, autoRecovery: false };
  expect(unservedFields(spec, ["pause"])).toEqual(["spec.autoRecovery"]);
  expect(unservedFields(undefined, ["pause"])).toEqual([]);
});
