import { type FileHandle, open } from "node:fs/promises";
import { BINLOG_MAGIC } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";

const WRITE_SIZE = 1024 * 1024;

/** A binlog file being put together from whole transactions. */
export class BinlogFile {
  readonly format: Buffer;
  /** The file's length up to the last whole transaction. */
  size = 0;
  private readonly handle: FileHandle;
  private pending: Buffer[] = [];
  private pendingBytes = 0;
  private written = 0;

  private constructor(handle: FileHandle, format: Buffer) {
    this.handle = handle;
    this.format = format;
    this.append(Buffer.concat([BINLOG_MAGIC, format]));
    this.commit();
  }

  static async create(path: string, format: Buffer): Promise<BinlogFile> {
    return new BinlogFile(await open(path, "w+", 0o600), format);
  }

  /** When true, the caller awaits `flush` before it appends more. */
  get isFull(): boolean {
    return this.pendingBytes >= WRITE_SIZE;
  }

  append(bytes: Buffer): void {
    this.pending.push(bytes);
    this.pendingBytes += bytes.length;
  }

  commit(): void {
    this.size = this.written + this.pendingBytes;
  }

  /** Drops what was appended since the last commit. */
  async rollBack(): Promise<void> {
    if (this.written + this.pendingBytes === this.size) return;
    await this.flush();
    await this.handle.truncate(this.size);
    this.written = this.size;
  }

  /** If a flush fails, nothing is dropped, and the next writes the same bytes again. */
  async flush(): Promise<void> {
    const bytes = Buffer.concat(this.pending);
    for (let done = 0; done < bytes.length; ) {
      done += (await this.handle.write(bytes, done, bytes.length - done, this.written + done)).bytesWritten;
    }
    this.written += bytes.length;
    this.pending = [];
    this.pendingBytes = 0;
  }

  /** The file's whole transactions. */
  async *read(): AsyncGenerator<Buffer> {
    await this.flush();
    for (let at = 0; at < this.size; ) {
      const length = Math.min(WRITE_SIZE, this.size - at);
      const { buffer, bytesRead } = await this.handle.read(Buffer.allocUnsafe(length), 0, length, at);
      if (bytesRead === 0) throw new Error("A binlog spool file was cut short");
      yield buffer.subarray(0, bytesRead);
      at += bytesRead;
    }
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}
