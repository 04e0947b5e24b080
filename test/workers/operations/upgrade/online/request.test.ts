import { expect, test } from "vitest";
import { readOnline } from "../../../../../shared/resources/operations/online.ts";

const behind = (address?: string, secretName = "admin") => ({ pgbouncer: { address, secretName } });

test.each([
  [{}, { catchUpSeconds: 3600 }],
  [
    { maxWal: " 20Gi ", catchUpTimeout: "1h30m" },
    { maxWalBytes: 20 * 2 ** 30, catchUpSeconds: 5400 },
  ],
  [{ maxWal: 2 ** 30 }, { maxWalBytes: 2 ** 30 }],
  [behind("pool.shop.svc"), { pgbouncer: { host: "pool.shop.svc", port: 6432, secretName: "admin" } }],
  [behind("[::1]:5432"), { pgbouncer: { host: "::1", port: 5432 } }],
])("reads %j", (spec, read) => expect(readOnline(spec)).toMatchObject(read));

test.each([
  [{ Hold: true }, "spec.online.Hold is no field. Use only: hold,"],
  [{ maxWal: "20GB" }, 'spec.online.maxWal is "20GB". Set it to a size'],
  [{ maxWal: 20 }, 'spec.online.maxWal is "20". Set it to a size of 16Mi or more'],
  [{ catchUpTimeout: "90" }, 'spec.online.catchUpTimeout is "90"'],
  [{ catchUpTimeout: "0s" }, 'spec.online.catchUpTimeout is "0s"'],
  [{ pgbouncer: { host: "pool" } }, "spec.online.pgbouncer.host is no field"],
  [behind(), "spec.online.pgbouncer.address is missing"],
  [behind("pool:99999"), 'spec.online.pgbouncer.address is "pool:99999"'],
  [behind("postgres://admin:password@pool"), "spec.online.pgbouncer.address is not valid."],
  [behind("pool", " "), "spec.online.pgbouncer.secretName is"],
])("refuses %j", (spec, message) => expect(() => readOnline(spec)).toThrow(message));
