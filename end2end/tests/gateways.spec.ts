import { readFileSync } from "node:fs";
import { type Page, expect } from "@playwright/test";
import { test as base, fill, follow, hydrated, open, press, setUp, shown } from "../support/fixtures";
import { Gateway } from "../support/gateway";

const test = base.extend<{ gateway: Gateway }>({
  gateway: async ({ server }, use) => {
    await server.post("/products", { key: "meter", properties: { power: { type: "float", unit: "W" } } });
    const gateway = new Gateway();
    await use(gateway);
    await gateway.remove();
  },
});

async function upload(page: Page, text: string): Promise<void> {
  await page.getByLabel("Register").setInputFiles({ name: "register.csv", mimeType: "text/csv", buffer: Buffer.from(text) });
  await press(page, "Verify and save");
}

test("an admin follows a backlog from draining to complete, and checks it against a register", async ({ page, server, gateway }) => {
  await setUp(page, server);
  await open(page, "/devices/new");
  await fill(page, { Name: "gw" });
  await page.getByText("Gateway and scaling").click();
  await page.getByRole("checkbox", { name: /gateway/i }).check();
  await press(page, "Create device");
  const generated = await shown(page, "gateway.toml, for muster-gateway");
  expect(gateway.check(generated)).toContain("meter.gw");
  await server.post("/products/meter/devices", { name: "m1", via: "meter.gw" });

  const settings = generated.replace(/\[\[source\]\][^]*/, '[[source]]\ntype = "stdin"\ndevice = "meter.m1"\n');
  const readings = Array.from({ length: 1200 }, (_, index) => ({ properties: { power: index + 0.5 } }));
  const identities = await gateway.run(settings.replace(/url = .*:\d+/, 'url = "mqtt://127.0.0.1:9'), readings);
  await gateway.run(`${settings}[replay]\nrecords-per-second = 2\n`);

  await follow(page, "Gateways");
  await expect(page.getByRole("row", { name: /meter.gw/ })).toContainText(/Draining.*1,1\d\d/);
  await follow(page, "gw");
  const verdict = page.getByRole("region", { name: "Verdict" });
  await expect(verdict.getByRole("heading")).toHaveText("Draining");
  await expect(verdict).toContainText("1,200 accepted");
  await gateway.run(settings);
  await expect(verdict.getByRole("heading")).toHaveText("Complete");
  await expect(verdict).toContainText("1,200 committed");
  await expect(page.getByRole("figure", { name: "Backlog" })).toBeVisible();

  await upload(page, "Seq;Power\r\nfirst;0,5\r\n");
  await expect(page.getByRole("alert")).toContainText('Line 2 of the register: the seq "first"');
  await hydrated(page);
  const rows = identities.map(({ generation, seq }) => `m1;${generation};${String(seq)};${String(seq - 1)},5`);
  await upload(page, ["Meter log", "", "Device;Generation;Seq;Power (W)", ...rows, "m1;;;9999,5"].join("\r\n"));
  await expect(verdict.getByRole("heading")).toHaveText("Unexplained gaps");
  await expect(page.getByRole("row", { name: /Lost before the queue/ })).toContainText("meter.m1, line 1204");
  await expect(page.getByRole("region", { name: "Verification" })).toContainText(/Matched\s*1,200/);

  await hydrated(page);
  const [download] = await Promise.all([page.waitForEvent("download"), follow(page, "CSV")]);
  expect(readFileSync(await download.path(), "utf8")).toContain("finding,lost before the queue,meter.m1");
  await page.emulateMedia({ media: "print" });
  await expect(page.getByRole("navigation", { name: "Main" })).toBeHidden();
  await expect(verdict).toBeVisible();
  await page.emulateMedia({ media: "screen" });

  await follow(page, "Live report");
  await press(page, "Save snapshot");
  await expect(page.getByRole("heading", { name: "gw: snapshot 2" })).toBeVisible();
  await press(page, "Delete");
  await press(page, "Delete snapshot");
  await expect(page.getByRole("row", { name: /Snapshot/ })).toHaveText([/Snapshot 1, verified/]);
});

test("the calculator sizes a queue, and writes settings that the gateway takes", async ({ page, server, gateway, expectedErrors }) => {
  expectedErrors.push(/status of 400/);
  await setUp(page, server);
  await open(page, "/gateways/plan");
  await expect(page.getByRole("main")).toContainText(/576,000.*147,456,000 bytes.*9,600 s/);
  await fill(page, { "Records a second": "100", Gateway: "meter.gw" });
  for (const source of ["mqtt", "modbus", "stdin", "http"]) {
    await page.getByRole("combobox", { name: "Source", exact: true }).selectOption(source);
    await press(page, "Work it out");
    await expect(page.getByRole("group", { name: "gateway.toml" })).toContainText(`type = "${source}"`);
    expect(gateway.check(await shown(page, "gateway.toml"))).toContain("1410 MiB");
  }
  await expect(page.getByRole("main")).toContainText("the queue never drains");

  await page.getByLabel("When the queue is full").selectOption("refuse");
  for (const [source, alerts] of [["modbus", 1], ["http", 0]] as const) {
    await page.getByRole("combobox", { name: "Source", exact: true }).selectOption(source);
    await press(page, "Work it out");
    await expect(page.getByRole("alert")).toHaveCount(alerts);
    await expect(page.getByRole("group", { name: "gateway.toml" })).toHaveCount(1 - alerts);
  }
});
