import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import type { Installation } from "../../../../../workers/agent/engines/mysql/server/installation.ts";
import { withPrivateServer } from "../../../../../workers/agent/engines/mysql/server/private-server.ts";
import { freeBytes } from "../../../../../workers/agent/files/free-space.ts";

vi.mock("../../../../../workers/agent/files/free-space.ts");

test.each([
  [4096, "NoSpace"],
  [1e9, "CopyWillNotStart"],
])("a server that gives up with %i bytes free and no word of the disk ends as %s", async (free, reason) => {
  const dataDir = mkdtempSync(join(tmpdir(), "refloat-private-"));
  onTestFinished(() => rmSync(dataDir, { recursive: true }));
  const server = join(dataDir, "mysqld");
  writeFileSync(server, "#!/bin/sh\necho '[ERROR] No UUID could be made.' >&2\nexit 1\n", { mode: 0o700 });
  vi.mocked(freeBytes).mockResolvedValue(free);

  const installation = { engine: "mysql", server } as Installation;
  const options = { installation, dataDir, settings: {}, signal: new AbortController().signal };
  await expect(withPrivateServer(options, async () => {})).rejects.toMatchObject({
    reason,
    message: expect.stringContaining("No UUID could be made."),
  });
});
