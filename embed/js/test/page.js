// node page.js URL SENTENCE SCREENSHOT: types the sentence in Chromium, and prints what came of it.
import { chromium } from "playwright-core";

const [url, sentence, screenshot] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
try {
  const page = await browser.newPage({ viewport: { width: 760, height: 520 } }), requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(url);
  await page.locator("#status", { hasNotText: "Loading" }).waitFor({ timeout: 120_000 });
  await page.fill("#source", sentence, { timeout: 1000 });
  // Count the turns of the page's event loop, from the click until the translation is shown.
  await page.evaluate(() => {
    const { port1, port2 } = new MessageChannel();
    globalThis.turns = 0;
    port1.onmessage = () => {
      ++globalThis.turns;
      if (document.querySelector("#status").textContent.startsWith("Translating")) port2.postMessage(null);
    };
    document.addEventListener("submit", () => port2.postMessage(null));
  });
  await page.click("button");
  await page.locator("#status", { hasNotText: "Translating" }).waitFor({ timeout: 120_000 });
  await page.screenshot({ path: screenshot });
  const turns = await page.evaluate(() => globalThis.turns);
  const workers = page.workers().map((worker) => worker.url());
  console.log(JSON.stringify({ text: await page.textContent("#target"), requests, turns, workers }));
} finally {
  await browser.close();
}
