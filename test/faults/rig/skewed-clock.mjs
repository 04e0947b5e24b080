// Loaded into a process whose clock the campaign may move. The machine's own clock never changes.
import { readFileSync } from "node:fs";

// Every other task runs on its database's node, and so shares the database's clock.
const RUNS_APART = /"action":"(archiveBinlogs|verifyBackup)"/;
const { FAULTS_CLOCK, REFLOAT_TASK = "", HOME } = process.env;
const file = FAULTS_CLOCK ?? (RUNS_APART.test(REFLOAT_TASK) ? `${HOME}.clock` : undefined);

if (file) {
  let skewMs = 0;
  const look = () => {
    try {
      skewMs = Number(readFileSync(file, "utf8"));
    } catch {
      skewMs = 0;
    }
  };
  look();
  setInterval(look, 200).unref();
  const now = (
    (real) => () =>
      real() + skewMs
  )(Date.now);
  Date.now = now;
  globalThis.Date = new Proxy(Date, {
    construct: (real, args, subclass) => Reflect.construct(real, args.length > 0 ? args : [now()], subclass),
  });
}
