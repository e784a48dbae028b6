// Drives the console in Chromium. It is given a server's URL and an admin's token.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import process from "node:process";

import { chromium } from "playwright-core";

const [url, token] = process.argv.slice(2);
const MARKUP = "<img src=x onerror=alert(1)>";
const JOB = `name = "${MARKUP}"
parameters = { output = { type = "path" } }
[[step]]
name = "<i>copy</i>"
chunk-size = 1
reader = { plugin = "csv", input = "ids.csv", types = { id = "int" } }
writer = { plugin = "csv", output = "\${output}" }
skip = { limit = 1 }`;

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--no-proxy-server"] });
const page = await browser.newPage();
const faults = [];
page.on("pageerror", (error) => faults.push(error));
page.on("dialog", (dialog) => faults.push(dialog.message()));
page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));

const press = (name) => page.getByRole("button", { name, exact: true }).last().click();
const open = (name) => page.locator("aside").getByRole("link", { name }).click();
const shows = (text) => page.locator("main").getByText(text).first().waitFor();

async function send(section, verb, name, text) {
  await open(section);
  await press(verb);
  await page.setInputFiles("input[type=file]", { name, mimeType: "text/plain", buffer: Buffer.from(text) });
  await press("Send");
  await page.locator("dialog").waitFor({ state: "detached" });
}

try {
  await page.goto(url);
  await page.fill("#token", "wrong");
  await press("Sign in");
  await page.getByText("That token is not known").waitFor();
  await page.fill("#token", token);
  await press("Sign in");

  await send("files", "Upload", "ids.csv", `id\n1\n${MARKUP}\n3\nfour\n`);
  await send("jobs", "Publish", "job.toml", JOB);
  await press("Start");
  await page.getByLabel("output").fill("../outside.csv");
  await page.locator("dialog").getByRole("button", { name: "Start" }).click();
  await page.getByText("is outside the tenant's folder").first().waitFor();
  await page.getByLabel("output").fill("<b>out.csv");
  await page.locator("dialog").getByRole("button", { name: "Start" }).click();
  await page.locator("h1 .badge.FAILED").waitFor();
  await shows("the skip limit of 1 is used up");
  await page.locator(".node.FAILED").getByText("<i>copy</i>").waitFor();
  await shows("ids.csv line 3");
  await page.getByRole("cell", { name: `{"id":"${MARKUP}"}` }).waitFor();
  const failed = page.url();

  await send("files", "Upload", "ids.csv", `id\n1\n${MARKUP}\n3\n4\n`);
  await send("jobs", "Publish", "job.toml", JOB.replace('types = { id = "int" }', 'types = { ID = "int" }'));
  await page.goto(failed);
  await press("Restart");
  await page.locator("dialog").getByRole("button", { name: "Restart" }).click();
  await page.locator("h1 .badge.COMPLETED").waitFor();
  await page.getByRole("link", { name: "logs" }).click();
  await shows("<i>copy</i>, batchbox");

  for (const section of ["runs", "schedules", "plugins", "usage"]) {
    await open(section);
    await page.getByRole("heading", { level: 1, name: section }).waitFor();
    assert.equal(await page.locator("main img, main .problem").count(), 0);
  }
  await shows(`published the job ${MARKUP}`);
  assert.equal(await page.evaluate("document.cookie"), "");
  await press("Sign out");
  await page.locator("#token").waitFor();
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
