import { mkdirSync, statfsSync } from "node:fs";
import { execa } from "execa";

const DISK_BYTES = 2 * 1024 ** 3;

/** A filesystem of its own on a folder, whose size a test can change. It takes root, or a user namespace. */
export async function mountDisk(folder: string) {
  mkdirSync(folder, { recursive: true });
  await execa("mount", ["-t", "tmpfs", "-o", `size=${DISK_BYTES},mode=700`, "volume", folder]);
  // Without --options-mode, mount would repeat the owner's uid as it is outside a user namespace.
  const resize = (bytes: number) => execa("mount", ["--options-mode=ignore", "-o", `remount,size=${bytes}`, folder]);
  return {
    /** Shrinks the filesystem to what is on it and `spareBytes` more. It fails if more was written meanwhile. */
    shrink(spareBytes: number) {
      const { blocks, bfree, bsize } = statfsSync(folder);
      return resize((blocks - bfree) * bsize + spareBytes);
    },
    enlarge: () => resize(DISK_BYTES),
    unmount: () => execa("umount", ["--lazy", folder]),
  };
}
