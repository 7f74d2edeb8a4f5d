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
  await page.click("button");
  await page.locator("#status", { hasNotText: "Translating" }).waitFor({ timeout: 120_000 });
  await page.screenshot({ path: screenshot });
  console.log(JSON.stringify({ text: await page.textContent("#target"), requests }));
} finally {
  await browser.close();
}
