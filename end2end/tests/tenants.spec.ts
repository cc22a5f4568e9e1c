import { expect } from "@playwright/test";
import { PASSWORD, addLamp, fill, follow, hydrated, open, press, setUp, shown, test } from "../support/fixtures";

test("a server admin makes a tenant and works in it, and another tab follows", async ({ page, context, server, expectedErrors }) => {
  await addLamp(server);
  await setUp(page, server);
  const other = await context.newPage();
  await open(other, "/products");
  await open(page, "/access?tab=tenants");
  await fill(page.locator("form", { hasText: "Add a tenant" }), { Name: "Acme", "Most devices": "0" });
  await press(page, "Add tenant");
  await press(page.getByRole("row", { name: /Acme/ }), "Work in it");
  for (const tab of [page, other]) await expect(tab.getByRole("link", { name: "Acme" })).toBeVisible();
  await expect(other.getByText("No products yet")).toBeVisible();
  await open(page, "/products/new?template=tank");
  await fill(page, { Key: "acme-tank" });
  await press(page, "Create product");
  await expect(page.getByRole("heading", { name: "New device" })).toBeVisible();
  await fill(page, { Name: "t1" });
  expectedErrors.push(/409/);
  await press(page, "Create device");
  await expect(page.getByRole("alert")).toContainText("quota of 0 devices");
});

test("an invited resident has only their own devices, and the audit log has what they did", async ({ page, browser, server }) => {
  await addLamp(server);
  await server.post("/products/lamp/devices", { name: "neighbour" });
  await server.post("/groups", { name: "Flat 1" });
  await setUp(page, server);
  await open(page, "/devices/lamp/d1?tab=settings");
  await page.getByLabel("Flat 1").check();
  await press(page, "Save groups");
  await expect(page.getByRole("link", { name: "In Flat 1" })).toBeVisible();
  await open(page, "/access?tab=invitations");
  await fill(page, { For: "Ground floor" });
  await page.getByLabel("Role").selectOption("operator");
  await page.getByLabel("Limit to groups").check();
  await page.getByLabel("Flat 1").check();
  await press(page, "Make link");

  const resident = await browser.newPage();
  await open(resident, await shown(page, "Invitation link"));
  await fill(resident, { Username: "resident", Password: PASSWORD });
  await press(resident, "Join");
  await expect(resident.getByRole("heading", { name: "Overview" })).toBeVisible();
  await hydrated(resident);
  await follow(resident, "Controls");
  await expect(resident.locator(".panel h2")).toHaveText(["d1"]);
  await resident.getByRole("switch").click();
  await expect(resident.getByText("Pending: on")).toBeVisible();

  await follow(page, "Audit log");
  await fill(page, { Search: "resident" });
  await press(page, "Search");
  await expect(page.locator("tbody tr")).toHaveText([/resident.*device.desire.*lamp.d1/, /user.join/]);
  await follow(page, "Users");
  await follow(page, "1 group");
  await page.locator("form", { hasText: "What resident has" }).getByLabel("Limit to groups").uncheck();
  await press(page, "Save limit");
  await expect(resident.locator(".panel h2")).toHaveText(["d1", "neighbour"]);
  await resident.close();
});
