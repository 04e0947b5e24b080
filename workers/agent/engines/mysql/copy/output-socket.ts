import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";

const READ_SIZE = 1024 * 1024;

export interface OutputSocket {
  /** To give to a program as its stdout. Destroy it once the program has started. */
  writeEnd: Socket;
  /** Each chunk is overwritten when the next is asked for. */
  chunks: AsyncIterable<Buffer>;
  close(): void;
}

/**
 * Reads a program's output into one buffer. A child's own stdout makes a new buffer for every 64 KiB, and collecting
 * those costs about as much as compressing them. Only this user may be able to enter `folder`.
 */
export async function outputSocket(folder: string): Promise<OutputSocket> {
  const path = join(folder, "output");
  const server = createServer({ pauseOnConnect: true });
  const buffer = Buffer.allocUnsafeSlow(READ_SIZE);
  let filled = 0;
  let wake = (): void => {};
  try {
    await once(server.listen(path), "listening");
    const onread = {
      buffer,
      callback(length: number): boolean {
        filled = length;
        wake();
        // Pauses the socket.
        return false;
      },
    };
    const readEnd = connect({ path, onread });
    const [[writeEnd]] = await Promise.all([once(server, "connection"), once(readEnd, "connect")]);
    // The reader finds the error in `errored`.
    readEnd.on("error", () => {}).on("close", () => wake());

    async function* chunks(): AsyncGenerator<Buffer> {
      for (;;) {
        while (filled === 0 && !readEnd.destroyed) await new Promise<void>((resolve) => (wake = resolve));
        if (filled === 0) break;
        yield buffer.subarray(0, filled);
        filled = 0;
        readEnd.resume();
      }
      if (!readEnd.readableEnded) throw readEnd.errored ?? new Error("The program's output was cut off");
    }
    return {
      writeEnd,
      chunks: chunks(),
      close() {
        writeEnd.destroy();
        readEnd.destroy();
      },
    };
  } finally {
    server.close();
  }
}
