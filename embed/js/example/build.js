// node build.js BUNDLE FOLDER: writes a static site, which needs nothing from anywhere else.
import { cp } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const [bundle, folder] = process.argv.slice(2);
const own = (name) => fileURLToPath(new URL(name, import.meta.url));
const wasm = "ort-wasm-simd-threaded.wasm";

const entryPoints = [own("page.js"), own("worker.js")];
await build({ entryPoints, outdir: folder, bundle: true, minify: true, format: "esm", external: ["node:*"] });
await cp(own("index.html"), `${folder}/index.html`);
await cp(fileURLToPath(import.meta.resolve(`onnxruntime-web/${wasm}`)), `${folder}/${wasm}`);
await cp(bundle, `${folder}/bundle`, { recursive: true });
