import { connect } from "node:net";
import { Refusal } from "../../shared/errors.ts";
import { isFree, LOOPBACK, pickPort } from "../../workers/hosts/local/member-port.ts";

export { LOOPBACK };

/** A free loopback port for each name: its former one if that is still free. */
export async function choosePorts<Name extends string>(
  names: readonly Name[],
  former: Partial<Record<Name, number>> = {},
): Promise<Record<Name, number>> {
  const ports = {} as Record<Name, number>;
  for (const name of names) {
    const port = former[name];
    const kept = port !== undefined && (await isFree(port));
    const chosen = kept ? port : await pickPort(Object.values({ ...former, ...ports }));
    const mend = "Check that the loopback interface is up.";
    if (!chosen) throw new Refusal("NoFreePort", `No free port was found on ${LOOPBACK}. ${mend}`);
    ports[name] = chosen;
  }
  return ports;
}

export function isListening(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, LOOPBACK, () => {
      socket.destroy();
      resolve(true);
    }).on("error", () => resolve(false));
  });
}
