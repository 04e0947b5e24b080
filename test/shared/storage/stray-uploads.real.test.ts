import { expect, inject, it, onTestFinished } from "vitest";
import { chunked, digest, MIB, noise } from "../../support/bytes.ts";
import { startFaultProxy } from "./fault-proxy.ts";
import { newPlace } from "./places.ts";

it("a write leaves no upload open when the reply that began one is lost", async () => {
  const place = await newPlace("s3");
  const proxy = await startFaultProxy(inject("servers").s3.endpointUrl);
  onTestFinished(proxy.close);
  const store = await place.open({ endpointUrl: proxy.endpointUrl });
  const [part, segment] = [noise(MIB), noise(9 * MIB)];

  // After a large body is cut off, an upload is begun only to learn whether the server refuses the write.
  proxy.inject(["lose reply", "lose reply"]);
  await store.put("part", part);
  expect(proxy.requests[1].url).toContain("uploads");
  expect(await place.countOpenUploads()).toBe(0);

  proxy.inject(["lose reply"]);
  await store.putStream("segment", chunked(segment));
  expect([proxy.pending, await place.countOpenUploads()]).toEqual([[], 0]);
  expect([digest(await store.get("part")), digest(await store.get("segment"))]).toEqual([part, segment].map(digest));
});
