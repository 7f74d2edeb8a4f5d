// Reading a bundle's files, from a folder or a URL, and holding them to its manifest.
import { tableOfFormats1To3 } from "./languages.js";

const FORMAT_VERSION = 4;
// The names in a manifest's `requires` that the graphs of the whole search honour.
const IMPLEMENTED = [
  "beams", "max_new_tokens", "min_new_tokens", "length_penalty", "early_stopping", "repetition_penalty",
  "no_repeat_ngram_size", "forced_first_id", "forced_last_id", "suppressed_ids", "suppressed_first_ids", "bad_words",
  "renormalize", "encoder_no_repeat_ngram_size",
];
// The format's defaults for the options that are read here. The others are constants of the graph.
const SEARCH_DEFAULTS = { beams: 1, max_new_tokens: 256, length_penalty: 1, forced_first_id: null, forced_last_id: null };
const LFS_POINTER = "version https://git-lfs";

export const inNode = Boolean(globalThis.process?.versions?.node);
export const parseJson = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

export async function openBundle(location) {
  const base = String(location).replace(/\/$/, "");
  if (base.startsWith("hf://")) {
    throw new Error(`${base}: only Python opens hf://; run \`hf download OWNER/NAME --local-dir FOLDER\``);
  }
  const fromDisk = inNode && !/^https?:/.test(base);
  const fetchBytes = async (name) => {
    if (fromDisk) {
      const path = base.startsWith("file:") ? new URL(`${base}/${name}`) : `${base}/${name}`;
      return (await import("node:fs/promises")).readFile(path);
    }
    const response = await fetch(`${base}/${name}`);
    if (!response.ok) throw new Error(`${base}/${name}: HTTP ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  };
  const fetchFile = async (name) => {
    const bytes = await fetchBytes(name);
    if (new TextDecoder().decode(bytes.subarray(0, LFS_POINTER.length)) === LFS_POINTER) {
      throw new Error(`${base}/${name}: a Git LFS pointer, not the file itself; run \`git lfs pull\` in its repository`);
    }
    return bytes;
  };

  const manifest = parseJson(await fetchFile("manifest.json"));
  if (manifest.format_version > FORMAT_VERSION) {
    throw new Error(`${base} has format ${manifest.format_version}; upgrade seqport to read it`);
  }
  const lacking = manifest.requires?.find((name) => !IMPLEMENTED.includes(name));
  if (lacking !== undefined) throw new Error(`${base} requires ${JSON.stringify(lacking)}, which this package lacks`);
  if (manifest.format_version < 4) manifest.language_table = tableOfFormats1To3(manifest);
  manifest.search = { ...SEARCH_DEFAULTS, ...manifest.search };
  const read = async (name) => {
    if (!/^\w[\w.-]*$/.test(name) || !Object.hasOwn(manifest.files, name)) {
      throw new Error(`${base} has no ${name}; export it again, and see what export says of that file`);
    }
    const bytes = await fetchFile(name);
    if ((await sha256(bytes)) !== manifest.files[name].sha256) {
      throw new Error(`${base}/${name}: damaged (its SHA-256 is not the manifest's)`);
    }
    return bytes;
  };
  return { manifest, read };
}

async function sha256(bytes) {
  if (!crypto.subtle) throw new Error("checksums need a page that is served over HTTPS, or from localhost");
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
