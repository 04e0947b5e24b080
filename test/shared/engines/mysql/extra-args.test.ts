import { expect, test } from "vitest";
import { refuseUnsafeArgs, refuseUnsafeOptions } from "../../../../shared/engines/mysql/extra-args.ts";

const check = (...args: string[]) => refuseUnsafeArgs(args, "args");

test("arguments that only tune a backup pass, in each spelling that the programs accept", () => {
  expect(() =>
    check("--parallel=4", "--use_memory=1GB", "--loose-lock-ddl-timeout=30", "--loose_throttle=1", "--strict"),
  ).not.toThrow();
});

test.each([
  "--compress",
  "--tables=shop.orders",
  "--databases_exclude=shop",
  "--loose-incremental-lsn=7",
  "--no-lock",
  "--lock-ddl=OFF",
  "--close-files",
  "--defaults-extra-file=/etc/my.cnf",
  "--fifo-streams=2",
  "--no-server-version-check",
  "--compr",
  "--paral=4",
  "--skip-strict",
  "--constructor",
])("%s is refused by its place and name", (arg) => {
  expect(() => check("--parallel=2", arg)).toThrow(`args[1] is ${arg.split("=")[0]}, which is not known`);
});

test.each(["--parallel", "--parallel=", "--parallel 4", "--parallel=4 --compress", "--parallel=4\n"])(
  "%j is refused, with the form to use",
  (arg) => expect(() => check(arg)).toThrow("Write it like --parallel=4."),
);

test.each(["", "--", "4", "-psesame", "--password=sesame", "--encrypt-key sesame", "--parallel=sesame"])(
  "the refusal of %j repeats no value",
  (arg) =>
    expect(() => check(arg)).toThrow(
      expect.objectContaining({ reason: "UnsafeArgument", message: expect.not.stringContaining("sesame") }),
    ),
);

test("a backup's own options replace its storage's, and the refusal names whose they are", () => {
  const unsafe = { containerOptions: { args: { xtrabackup: ["--compress"] } } };
  expect(() => refuseUnsafeOptions(unsafe, {})).toThrow(/^spec\.containerOptions\.args\.xtrabackup\[0\]/);
  expect(() => refuseUnsafeOptions({ storageName: "s3" }, unsafe)).toThrow(
    "spec.backup.storages.s3.containerOptions.args.xtrabackup[0]",
  );
  expect(() => refuseUnsafeOptions({ containerOptions: {} }, unsafe)).not.toThrow();
});
