const [form, source, button, status, target] = ["form", "#source", "button", "#status", "#target"].map((selector) =>
  document.querySelector(selector),
);
const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });

function nextMessage() {
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => (data.error ? reject(new Error(data.error)) : resolve(data));
    worker.onerror = (event) => reject(new Error(event.message ?? "worker.js could not be loaded"));
  });
}

async function showing(message, action) {
  status.textContent = message;
  try {
    status.textContent = await action();
  } catch (error) {
    status.textContent = error.message;
  }
}

form.onsubmit = async (event) => {
  event.preventDefault();
  target.textContent = "";
  button.disabled = true;
  await showing("Translating…", async () => {
    worker.postMessage(source.value);
    const { text, truncated, warnings } = await nextMessage();
    target.textContent = text;
    if (warnings.length) return `Check this translation: ${warnings.join(", ").replaceAll("_", " ")}.`;
    return truncated ? "The output was cut short." : "Done.";
  });
  button.disabled = false;
};

await showing("Loading the model…", async () => {
  await nextMessage();
  source.disabled = button.disabled = false;
  return "Ready.";
});
