import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { type Credentials, Device, paste } from "../support/device";
import { addLamp, fill, follow, open, press, setUp, shown, test } from "../support/fixtures";

test("a product starts from a template, is exported, and is imported again", async ({ page, server, expectedErrors }) => {
  await setUp(page, server);
  await open(page, "/products/new");
  await follow(page, "Smart plug");
  await expect(page.getByLabel("Name", { exact: true })).toHaveValue("Smart plug");
  await fill(page, { Key: "plug", Readings: "7" });
  await press(page, "Create product");
  await expect(page.getByRole("heading", { name: "New device" })).toBeVisible();
  await open(page, "/products/plug/model");
  const [file] = await Promise.all([page.waitForEvent("download"), follow(page, "Export")]);
  const buffer = readFileSync(await file.path());
  expect(JSON.parse(buffer.toString())).toMatchObject({ properties: { energy: { unit: "kWh" } }, retention: { rawDays: 7 } });

  await open(page, "/products/new?as=file");
  await page.getByLabel("Model file").setInputFiles({ name: "plug.json", mimeType: "application/json", buffer });
  expectedErrors.push(/409/);
  await press(page, "Create product");
  await expect(page.getByRole("alert")).toContainText("is taken");
  await fill(page, { Key: "plug2" });
  await press(page, "Create product");
  await expect(page).toHaveURL(/plug2\/model/);
  await expect(page.getByLabel("Property name").nth(2)).toHaveValue("energy");
});

test("a property is added from a refused report, which is then stored after all", async ({ page, server }) => {
  const device = await addLamp(server);
  await device.report({ lux: 310 });
  await setUp(page, server);
  await open(page, "/devices/lamp/d1?tab=refusals");
  await press(page, "Add lux as float");
  await expect(page.getByText("Added to the product's model")).toBeVisible();
  await press(page, "Process refused input again");
  await expect(page.getByText("original times: 1")).toBeVisible();
  await expect(page.getByText("Nothing has been refused")).toBeVisible();
  await follow(page, "Readings");
  await expect(page.getByRole("group", { name: "lux reading" })).toContainText("310");
});

test("devices are sorted and filtered by value, grouped, and changed in bulk", async ({ page, server }) => {
  await addLamp(server);
  for (const [name, level] of [["hall", 70], ["porch", 5], ["stairs", 90]] as const) {
    await new Device(server, await server.post<Credentials>("/products/lamp/devices", { name })).report({ level });
  }
  await setUp(page, server);
  await open(page, "/groups");
  await fill(page, { Name: "Indoors" });
  await press(page, "Add group");
  await expect(page.getByRole("row", { name: /Indoors/ })).toBeVisible();

  const rows = page.locator("tbody tr");
  await follow(page, "Devices");
  await follow(page, "level");
  await expect(rows).toHaveText([/porch/, /hall/, /stairs/, /d1/]);
  await follow(page, "level");
  await expect(rows).toHaveText([/stairs.*90/, /hall/, /porch/, /d1/]);
  await fill(page, { "Current value": "level > 50", Columns: "level" });
  await press(page, "Search");
  await expect(page.getByRole("columnheader", { name: "on", exact: true })).toHaveCount(0);
  await expect(rows).toHaveText([/stairs/, /hall/]);
  await press(page, "Save view");
  await fill(page, { "Name of the view": "Bright" });
  await press(page, "Save");
  await expect(page.getByRole("button", { name: "Delete this view" })).toBeVisible();
  await open(page, "/devices");
  await follow(page, "Bright");
  await expect(rows).toHaveText([/stairs/, /hall/]);

  await follow(page, "Change all that match");
  await page.getByLabel("Action").selectOption("Add to a group");
  await press(page, "Continue");
  await expect(page.getByRole("dialog")).toContainText("Add to a group: 2 devices?");
  await press(page, "Start");
  await expect(page.getByText("2 done, 0 failed")).toBeVisible();
  await follow(page, "Devices");
  await page.getByLabel("Group", { exact: true }).selectOption("Indoors");
  await expect(rows).toHaveText([/hall/, /stairs/]);

  await page.getByLabel("Select hall").check();
  await follow(page, "Change 1 selected");
  await page.getByLabel("Property").selectOption("level");
  await fill(page, { Value: "20" });
  // Enter does not get past the question.
  await page.keyboard.press("Enter");
  await fill(page, { Value: "200" });
  await press(page, "Continue");
  await press(page, "Start");
  await expect(rows).toHaveText([/lamp.hall.*Failed.*100/]);
});

test("a device shows when it came and went, and its hardware is replaced", async ({ page, server }) => {
  const old = await addLamp(server);
  await setUp(page, server);
  await open(page, "/devices/lamp/d1?tab=connections");
  await old.report({ level: 1 });
  await expect(page.locator("tbody tr")).toHaveText([/Disconnected/, /Came online/]);
  await expect(page.locator(".tile", { hasText: "Disconnects" })).toContainText("Disconnects1");
  await follow(page, "Settings");
  await press(page, "Replace hardware");
  await fill(page, { Note: "SN 7" });
  await press(page, "Lock out the old unit");
  await paste(await shown(page, "Send a report from a terminal"));
  await expect(old.report({ level: 2 })).rejects.toThrow();
  await follow(page, "Events");
  await expect(page.locator("tbody tr")).toHaveText([/hardware_replaced.*SN 7/]);
});
