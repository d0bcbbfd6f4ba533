// Opens the HTML reports in headless Chromium. It needs `target/debug/sim`, which `cargo test` builds.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import { chromium } from "playwright-core";
import which from "which";

/** @typedef {import("playwright-core").Page} Page */

const TARGET = fileURLToPath(new URL("../../target", import.meta.url));
const PAGES = join(TARGET, "pages");
const INCIDENTS = ["oom-retry-loop", "webhook-storm", "unbound-queue", "blocking-schema-call", "log-backlog"];

mkdirSync(PAGES, { recursive: true });
const browser = await chromium.launch({ executablePath: which.sync(process.env.BROWSER_COMMAND ?? "chromium") });
after(() => browser.close());

/**
 * Writes a page with `sim` and lets `look` at it. Any complaint or request by the page fails.
 * @param {string} name @param {string[]} args @param {(page: Page) => Promise<void>} look
 */
async function visit(name, args, look) {
  const file = join(PAGES, `${name}.html`);
  const sim = spawnSync(join(TARGET, "debug", "sim"), [...args, "--format", "html", "--out", file]);
  assert.equal(sim.status, 0, String(sim.stderr ?? sim.error));

  const url = pathToFileURL(file).href;
  const page = await browser.newPage({ viewport: { width: 1240, height: 900 }, offline: true });
  /** @type {string[]} */
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("request", (request) => request.url() === url || complaints.push(request.url()));
  await page.goto(url);
  await look(page);
  await page.close();
  assert.deepEqual(complaints, []);
}

/**
 * For each chart, how many pixels have the colour of this variant's button.
 * @param {Page} page @param {string} variant
 */
function ink(page, variant) {
  return page.locator(`button[data-name="${variant}"]`).evaluate(async (button) => {
    await new Promise(requestAnimationFrame);
    const hex = button.style.getPropertyValue("--hue");
    const hue = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
    return [...document.querySelectorAll("canvas")].filter((canvas) => canvas.checkVisibility()).map((canvas) => {
      // Reading a copy, since Chromium warns of a canvas that is read twice.
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
      copy?.drawImage(canvas, 0, 0);
      const pixels = copy?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
      let count = 0;
      for (let at = 0; at < pixels.length; at += 4) {
        const near = hue.every((channel, index) => Math.abs(pixels[at + index] - channel) < 12);
        count += Number(near && pixels[at + 3] > 128);
      }
      return count;
    });
  });
}

/** @param {number[]} counts */
const drawn = (counts) => counts.filter((count) => count > 100).length;

/** @param {Page} page */
function pictures(page) {
  return page.evaluate(async () => {
    await new Promise(requestAnimationFrame);
    return [...document.querySelectorAll("canvas")].filter((canvas) => canvas.checkVisibility()).map((canvas) => canvas.toDataURL());
  });
}

for (const incident of INCIDENTS) {
  test(`${incident} draws its charts, switches variants and zooms`, () =>
    visit(incident, ["run", incident], async (page) => {
      await page.screenshot({ path: join(PAGES, `${incident}.png`), fullPage: true });
      await page.locator('button[data-name="baseline"]').click();
      assert.ok(drawn(await ink(page, "baseline")) >= 2, "the baseline is drawn");

      const other = page.locator("button[data-name]").last();
      const name = (await other.textContent()) ?? "";
      assert.equal(drawn(await ink(page, name)), 0, `${name} is hidden at first`);
      await other.click();
      assert.ok(drawn(await ink(page, name)) >= 2, `${name} is drawn once chosen`);
      assert.equal(await page.locator(".diagram:visible").last().getAttribute("data-name"), name);

      await page.getByRole("button", { name: "whole range" }).click();
      const whole = await pictures(page);
      const plot = page.locator(".u-over").first();
      await plot.dragTo(plot, { sourcePosition: { x: 20, y: 40 }, targetPosition: { x: 200, y: 40 } });
      const zoomed = await pictures(page);
      assert.ok(zoomed.every((picture, at) => picture !== whole[at]), "every chart zooms together");
      await page.getByRole("button", { name: "whole range" }).click();
      assert.ok((await pictures(page)).every((picture, at) => picture === whole[at]), "it goes back");
    }));
}

test("a title and a description stay text", () => {
  const words = '</script><img src=x onerror="console.log(1)"><!-- <script> & </title>';
  const file = join(PAGES, "markup.toml");
  const source = '[source.s]\nrate = "5/s"\nsend = "w"\n[worker.w]\nsteps = [{ work = "1s" }]';
  const mitigation = `[mitigation.m]\nabout = '${words}'\nset.worker.w.replicas = 9`;
  writeFileSync(file, `title = '${words}'\nabout = '${words}'\nduration = "1m"\n${source}\n${mitigation}`);
  return visit("markup", ["run", file], async (page) => {
    assert.equal(await page.title(), words);
    assert.equal(await page.locator("h1").textContent(), words);
    assert.equal(await page.getByText(words).count(), 3);
    assert.equal(await page.locator("img").count(), 0);
    assert.ok(drawn(await ink(page, "baseline")) >= 1);
  });
});

test("an explanation draws its charts", () =>
  visit("explain", ["explain", "oom-retry-loop"], async (page) => {
    assert.ok(drawn(await ink(page, "baseline")) >= 2);
  }));
