import { expect } from "@playwright/test";
import { paste } from "../support/device";
import { addLamp, fill, follow, open, press, setUp, shown, test } from "../support/fixtures";

test("the device list searches, filters and pages through the URL", async ({ page, server }) => {
  await addLamp(server);
  for (let number = 10; number < 65; number += 1) {
    await server.post("/products/lamp/devices", { name: `n${number}`, tags: number === 33 ? ["Roof & yard"] : [] });
  }
  await setUp(page, server);
  await follow(page, "Devices");
  const rows = page.locator("tbody tr");
  await expect(rows).toHaveCount(50);
  await follow(page, "Next page");
  await expect(rows).toHaveCount(6);
  await fill(page, { Search: "roof & y" });
  await press(page, "Search");
  await expect(rows).toHaveText([/n33/]);
  await open(page, page.url());
  await expect(rows).toHaveText([/n33/]);
  await page.getByLabel("Status").selectOption("Online");
  await expect(page.getByText("No device matches")).toBeVisible();
  await follow(page, "show all devices");
  await expect(rows).toHaveCount(50);
  await expect(page.getByLabel("Status")).toHaveValue("");
});

test("a device is edited, disabled, given new credentials and deleted", async ({ page, server, expectedErrors }) => {
  const properties = { mood: { type: "enum", values: ["it's $HOME"] } };
  const device = await addLamp(server, { requireSignature: true, properties });
  await setUp(page, server);
  await open(page, "/devices/lamp/d1?tab=settings");
  await fill(page, { Label: "Porch" });
  await press(page, "Save");
  await expect(page.getByRole("heading", { name: "Porch" })).toBeVisible();

  await press(page, "New credentials");
  await press(page, "Replace");
  const line = await shown(page, "Send a report from a terminal");
  await paste(line);
  await expect(device.report({})).rejects.toThrow();
  await press(page, "Disable");
  await expect(page.getByText("Disabled", { exact: true })).toBeVisible();
  await expect(paste(line)).rejects.toThrow();
  await press(page, "Enable");
  await follow(page, "Readings");
  await expect(page.getByRole("group", { name: "mood reading" })).toContainText("it's $HOME");

  // The open page may ask for the device once more before it has moved on.
  expectedErrors.push(/404/);
  await follow(page, "Settings");
  await press(page, "Delete");
  await press(page, "Delete device");
  await expect(page.getByText("No devices yet")).toBeVisible();
});

test("a refused form says why and keeps what was typed", async ({ page, server, expectedErrors }) => {
  await addLamp(server);
  await setUp(page, server);
  expectedErrors.push(/400/);
  await open(page, "/devices/new");
  await fill(page, { Name: "Pump #2", Tags: "cellar" });
  await press(page, "Create device");
  await expect(page.getByRole("alert")).toContainText("put free text in the label");
  await expect(page.getByLabel("Tags")).toHaveValue("cellar");
});

test("a product's form and JSON edit the same model", async ({ page, server }) => {
  const device = await addLamp(server, { methods: ["blink"], learn: true });
  await setUp(page, server);
  await open(page, "/products/lamp/model");
  await fill(page.getByRole("group", { name: "Property 3" }), { "Property name": "volts", Unit: "V" });
  await press(page.getByRole("group", { name: "Property 1" }), "Remove");
  const refreshed = page.waitForResponse(async (response) => response.url().endsWith("/ui/product") && (await response.text()).includes("learnt"));
  await device.report({ learnt: 1 });
  await refreshed;
  await press(page, "Save");
  await expect(page.getByText("Saved.")).toBeVisible();
  await follow(page, "JSON, with events and methods");
  const json = page.getByLabel("Thing model");
  await expect(json).toHaveValue(/volts/);
  expect(JSON.parse(await json.inputValue())).toMatchObject({ methods: { blink: {} }, properties: { level: { max: 100 }, learnt: {} } });
  await json.fill(JSON.stringify({ name: "Bare lamp" }));
  await press(page, "Save");
  await expect(page.getByRole("heading", { name: "Bare lamp" })).toBeVisible();
  await follow(page, "Form");
  await expect(page.getByLabel("Name", { exact: true })).toHaveValue("Bare lamp");
  await expect(page.getByLabel("Property name")).toHaveValue("");
});

test("commands, events and refusals show as they happen", async ({ page, server }) => {
  const device = await addLamp(server);
  await setUp(page, server);
  await open(page, "/devices/lamp/d1");
  const level = page.getByRole("group", { name: "level", exact: true });
  await level.getByRole("spinbutton").fill("40");
  await device.publish("data/report", '{"properties":{"level":nan}}');
  await expect(page.getByText("not valid JSON")).toBeVisible();
  await press(level, "Set");
  await expect(level).toContainText("Pending: 40");
  await press(level, "Cancel");
  await expect(level).toContainText("Not reported yet");

  await follow(page, "Commands");
  await fill(page, { Method: "blink" });
  await press(page, "Call");
  await expect(page.locator("tbody tr")).toHaveText([/Queued.*blink/, /Superseded.*level → 40/]);
  const listener = device.listen();
  await device.publish("cmd/reply", { id: (await listener.next()).id, ok: false, error: "no bulb" });
  await expect(page.locator("tbody tr").first()).toContainText(/Failed.*no bulb/);
  await listener.close();

  await follow(page, "Events");
  await device.publish("data/report", { events: [{ type: "knock", description: "<b>twice</b>" }] });
  await expect(page.locator("tbody tr")).toHaveText([/knock<b>twice<\/b>/]);
  await follow(page, "Ledger");
  await device.publish("data/report", { generation: "boot-1", seq: 5, properties: { level: 1 } });
  await expect(page.locator("tbody tr")).toHaveText([/boot-1.*4 missing.*Stored 5.*Missing 1–4/]);
  await follow(page, "Refusals");
  await page.getByText("What was sent").click();
  await expect(page.getByText('{"properties":{"level":nan}}')).toBeVisible();
});

test("a page says when it is not live, and catches up by itself", async ({ page, server, expectedErrors }) => {
  const device = await addLamp(server);
  await setUp(page, server);
  await open(page, "/devices/lamp/d1");
  expectedErrors.push(/net::ERR_/);
  await server.stop();
  await expect(page.getByText("Not live")).toBeVisible();
  await server.start();
  await device.report({ level: 7 });
  await expect(page.getByRole("group", { name: "level reading" })).toContainText("7");
  await expect(page.getByText("Not live")).toBeHidden();
});
