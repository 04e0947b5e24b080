/** Where a pod mounts the volume that `refloat install-agent` fills. */
export const AGENT_DIR = "/opt/refloat-agent";

/**
 * Runs the agent inside any image. Node starts through the loader and libraries that were copied with it, so the
 * image's own libc and OpenSSL settings do not matter, and no variable leaks to the programs that it starts.
 * `process.execPath` is then the loader: start another agent with this whole command.
 */
export const AGENT_COMMAND: readonly string[] = [
  `${AGENT_DIR}/loader`,
  "--library-path",
  `${AGENT_DIR}/lib`,
  `${AGENT_DIR}/node`,
  "--openssl-config=/dev/null",
  `${AGENT_DIR}/agent.mjs`,
];
