import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { zstdCompressSync } from "node:zlib";
import { writeManifest } from "../../../shared/repository/manifest.ts";
import {
  FRAME_SIZE,
  FRAMES_IN_PART,
  PART_SIZE,
  PARTS_IN_TABLE,
  type Pack,
  partName,
  tableName,
} from "../../../shared/repository/packs/pack.ts";
import { PackWriter } from "../../../shared/repository/packs/pack-writer.ts";
import { entryRecord, hashPage, MOST_PAGES_IN_SPAN, SpanBuilder } from "../../../shared/repository/pages/page-index.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";

/* A backup of zeros, which is read page by page as an incremental is. Its manifest, tables and index are really stored. Its parts are all alike, and a proxy plays them. */

const PAGE = 16_384;
const FILE_BYTES = 1024 ** 3;
const LISTED_AT_ONCE = 1000;
const FRAME = zstdCompressSync(Buffer.alloc(FRAME_SIZE));
const PART = Buffer.concat(Array(FRAMES_IN_PART).fill(FRAME));

export async function makeUpBackup(store: ObjectStore, folder: string, files: number) {
  const count = (files * FILE_BYTES) / PART_SIZE;
  const pack: Pack = {
    name: "pages",
    count,
    storedBytes: count * PART.length,
    rawBytes: files * FILE_BYTES,
    tables: [],
    parts: [],
  };
  const like = {
    size: PART.length,
    sha256: hash("sha256", PART),
    rawSize: PART_SIZE,
    frames: Array(FRAMES_IN_PART).fill(FRAME.length),
  };
  for (let done = 0; done < count; done += PARTS_IN_TABLE) {
    const parts = Array.from({ length: Math.min(PARTS_IN_TABLE, count - done) }, (_, at) => ({
      name: partName("pages", done + at + 1),
      ...like,
    }));
    const bytes = Buffer.from(JSON.stringify(parts));
    pack.tables.push({ size: bytes.length, sha256: hash("sha256", bytes) });
    await store.put(`${folder}/${tableName("pages", pack.tables.length)}`, bytes);
  }

  const index = new PackWriter(store, folder, { name: "index", framesInPart: 4 });
  const digest = hashPage(Buffer.alloc(PAGE));
  for (let number = 0; number < files; number++) {
    const [file, span] = [`shop/table_${number}.ibd`, new SpanBuilder()];
    index.append(entryRecord({ name: file, type: "file", mode: 0o660 }));
    for (let offset = 0; offset < MOST_PAGES_IN_SPAN * PAGE; offset += PAGE)
      span.add({ file, offset, length: PAGE, pageSize: PAGE, space: 0 }, digest, 0, number * FILE_BYTES + offset);
    // A file's spans differ only in their offset.
    const record = span.take() as Buffer;
    for (let offset = 0; offset < FILE_BYTES; offset += MOST_PAGES_IN_SPAN * PAGE) {
      record.writeUIntLE(offset, 7, 6);
      index.append(record);
      if (index.isBusy) await index.drain();
    }
  }
  await writeManifest(store, folder, {
    ...{
      owner: folder,
      database: { namespace: "bench", name: "db", uid: "db" },
      engine: "mariadb",
      version: "10.11.0",
    },
    ...{
      container: "xbstream",
      timeline: "made-up",
      position: "",
      consistentAt: new Date().toISOString(),
      settings: {},
    },
    ...{ rawBytes: pack.rawBytes, packs: [pack], index: await index.finish().finally(() => index.close()) },
  });
  return pack;
}

/** S3 at another port, where that backup's parts seem to be. */
export async function playParts(endpointUrl: string, folder: string, { count, tables }: Pack) {
  const objectAt = (at: number) =>
    at < count
      ? [partName("pages", at + 1), PART.length]
      : [tableName("pages", at - count + 1), tables[at - count].size];
  const server = createServer((asked, reply) => {
    const url = new URL(asked.url ?? "", endpointUrl);
    if (url.searchParams.get("prefix") === `${folder}/pages-`) {
      const from = Number(url.searchParams.get("continuation-token") ?? 0);
      const to = Math.min(from + LISTED_AT_ONCE, count + tables.length);
      const objects = Array.from({ length: to - from }, (_, at) => objectAt(from + at));
      const contents = objects.map(
        ([name, size]) => `<Contents><Key>${folder}/${name}</Key><Size>${size}</Size></Contents>`,
      );
      const more = `<IsTruncated>${to < count + tables.length}</IsTruncated><NextContinuationToken>${to}</NextContinuationToken>`;
      return reply.end(`<ListBucketResult>${more}${contents.join("")}</ListBucketResult>`);
    }
    if (new RegExp(`/${folder}/pages-x?\\d+\\.zst$`).test(url.pathname)) return reply.end(PART);
    const { method, headers } = asked;
    asked.pipe(
      request(url, { method, headers }, (answer) =>
        answer.pipe(reply.writeHead(answer.statusCode ?? 500, answer.headers)),
      ).on("error", () => reply.destroy()),
    );
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    endpointUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
