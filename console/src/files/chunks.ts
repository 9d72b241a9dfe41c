import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";

export const CHUNK_BYTES = 8 * 2 ** 20;

export interface LocalFile {
  path: string;
  content: Blob;
}

export function cut(content: Blob): Blob[] {
  return Array.from({ length: Math.ceil(content.size / CHUNK_BYTES) }, (_, index) =>
    content.slice(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES),
  );
}

export async function checksumOf(chunk: Blob): Promise<string> {
  const data = new Uint8Array(await chunk.arrayBuffer());
  // The browser's own is faster, but a page that came over plain HTTP does not get it.
  return bytesToHex(
    globalThis.crypto.subtle ? new Uint8Array(await crypto.subtle.digest("SHA-256", data)) : sha256(data),
  );
}

/** A chunk as `POST /uploads/pieces` takes it: its checksum, its length and its data. */
export function framed(checksum: string, chunk: Blob): Blob {
  const head = new Uint8Array(36);
  head.set(hexToBytes(checksum));
  new DataView(head.buffer).setUint32(32, chunk.size);
  return new Blob([head, chunk]);
}

/** A manifest's order: folder by folder, and by code point, which is not how JavaScript compares texts. */
export function inManifestOrder(files: readonly LocalFile[]): LocalFile[] {
  const keyOf = (path: string) => bytesToHex(new TextEncoder().encode(path.replaceAll("/", "\0")));
  return files
    .map((file) => ({ file, key: keyOf(file.path) }))
    .sort((a, b) => (a.key < b.key ? -1 : 1))
    .map(({ file }) => file);
}
