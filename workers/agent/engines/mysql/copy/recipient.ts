import { rm } from "node:fs/promises";
import { join } from "node:path";
import { runProgram } from "../../../../../shared/process/run-program.ts";
import { withPrivateFolder } from "../server/private-folder.ts";
import { fileSettings, withPrivateServer } from "../server/private-server.ts";
import type { CopyRequest } from "./engine.ts";
import { writeAuthority } from "./tls-options.ts";

/** A recipient is refused unless it has these as the donor does. */
const MATCHED = ["character_set_server", "character_set_filesystem", "collation_server"];

/**
 * A server does not clone itself into its own data folder, which in the official image is the whole volume. So an
 * empty private server asks for the clone, and writes it there.
 */
export async function cloneThroughRecipient(request: CopyRequest, target: string): Promise<void> {
  const { installation, session, address, settings, signal } = request;
  const dataDir = join(request.scratchDir, "recipient");
  const layout = Object.entries(fileSettings(settings)).map(([name, value]) => `--${name}=${value}`);
  const small = ["--innodb-redo-log-capacity=16M", "--innodb-flush-method=nosync", "--skip-innodb-doublewrite"].map(
    (option) => option.replace("--", "--loose-"),
  );
  const asRoot = process.getuid?.() === 0 ? ["--user=root"] : [];
  await runProgram(
    installation.server,
    ["--no-defaults", "--initialize-insecure", `--datadir=${dataDir}`, ...asRoot, ...layout, ...small],
    { signal },
  );

  const matched = Object.entries(await session.globals("VARIABLES", MATCHED)).map(
    ([name, value]) => `--${name}=${value}`,
  );
  const plugins = await session.query<{ name: string; library: string | null }>(
    "SELECT plugin_name AS name, plugin_library AS `library` FROM information_schema.plugins WHERE plugin_status = 'ACTIVE'",
  );
  await withPrivateFolder(async (folder) => {
    const args = [
      // A private server has none, and the clone's connection goes by the same setting.
      "--tls-version=TLSv1.2,TLSv1.3",
      ...matched,
      ...new Set(plugins.flatMap(({ library }) => (library ? `--plugin-load-add=${library}` : []))),
      ...(plugins.some(({ name }) => name === "mysqlx") ? ["--mysqlx=ON", `--mysqlx-socket=${join(folder, "x")}`] : []),
      ...(plugins.some(({ name }) => name === "FEDERATED") ? ["--federated"] : []),
      small[0] as string,
    ];
    await withPrivateServer({ installation, dataDir, settings, args, signal }, async ({ session: recipient }) => {
      if (request.authority) {
        // With an authority, the clone's connection checks the donor's certificate.
        await recipient.query("SET GLOBAL clone_ssl_ca = ?", [await writeAuthority(folder, request.authority)]);
      }
      await recipient.query("SET GLOBAL clone_valid_donor_list = ?", [`${address.host}:${address.port}`]);
      const from = [request.user, address.host, address.port, request.password];
      await recipient.query(
        `CLONE INSTANCE FROM ?@?:? IDENTIFIED BY ? DATA DIRECTORY = ?${session.certificate ? " REQUIRE SSL" : ""}`,
        [...from, target],
      );
    });
  });
  await rm(dataDir, { recursive: true });
}
