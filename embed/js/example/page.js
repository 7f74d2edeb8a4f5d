import * as runtime from "onnxruntime-web/wasm";
import { Translator } from "seqport";

const [form, source, button, status, target] = ["form", "#source", "button", "#status", "#target"].map((selector) =>
  document.querySelector(selector),
);

async function showing(message, action) {
  status.textContent = message;
  try {
    status.textContent = await action();
  } catch (error) {
    status.textContent = error.message;
  }
}

await showing("Loading the model…", async () => {
  runtime.env.wasm.wasmPaths = { wasm: new URL("ort-wasm-simd-threaded.wasm", import.meta.url) };
  runtime.env.wasm.numThreads = 1; // more would need headers that a static host may not send
  const translator = await Translator.open(new URL("bundle", import.meta.url), runtime);
  form.onsubmit = (event) => {
    event.preventDefault();
    target.textContent = "";
    showing("Translating…", async () => {
      const [{ text, truncated, warnings }] = await translator.translate([source.value]);
      target.textContent = text;
      if (warnings.length) return `Check this translation: ${warnings.join(", ").replaceAll("_", " ")}.`;
      return truncated ? "The output was cut short." : "Done.";
    });
  };
  source.disabled = button.disabled = false;
  return "Ready.";
});
