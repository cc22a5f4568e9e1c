import { expect } from "@playwright/test";
import { paste } from "../support/device";
import { PASSWORD, addLamp, fill, follow, hydrated, open, press, setUp, shown, test } from "../support/fixtures";

test("an admin makes a key and a viewer, who can look and not touch", async ({ page, server }) => {
  await addLamp(server);
  await setUp(page, server);
  await open(page, "/access?tab=keys");
  await fill(page, { Name: "reports" });
  await press(page, "Make key");
  const headers = { authorization: `Bearer ${await shown(page, "API key")}` };
  const status = async () => (await fetch(`${server.url}/api/v1/products`, { headers })).status;
  expect(await status()).toBe(200);
  await press(page.getByRole("row", { name: /reports/ }), "Revoke");
  await press(page, "Revoke key");
  await expect.poll(status).toBe(401);

  await follow(page, "Users");
  await fill(page, { Username: "Guest", Password: PASSWORD });
  await press(page, "Add user");
  await expect(page.getByRole("row", { name: /guest/ })).toBeVisible();
  await follow(page, "admin");
  await press(page, "Sign out");
  await expect(page.getByRole("heading", { name: "Sign in" })).toBeVisible();

  await open(page, "/controls");
  await fill(page, { Username: "guest", Password: PASSWORD });
  await press(page, "Sign in");
  await expect(page.getByRole("switch", { name: "on" })).toBeDisabled();
  await hydrated(page);
  await expect(page.getByRole("link", { name: "Access" })).toHaveCount(0);
});

test.describe("with no script", () => {
  test.use({ javaScriptEnabled: false });

  test("the forms still work, and a secret gets a page of its own", async ({ page, server }) => {
    await page.goto(server.setupLink);
    await fill(page, { Username: "admin", Password: PASSWORD });
    await press(page, "Create admin");
    await follow(page, "New product");
    await fill(page, { Key: "lamp", "Property name": "on" });
    await page.getByLabel("Type").selectOption("bool");
    await page.getByLabel("Writable").check();
    await press(page, "Create product");

    await fill(page, { Name: "A+B" });
    await press(page, "Create device");
    await expect(page.getByRole("alert")).toContainText("put free text in the label");
    await fill(page, { Name: "d1" });
    await press(page, "Create device");
    await paste(await shown(page, "Send a report from a terminal"));
    await follow(page, "Continue");
    await expect(page.getByText("Now off")).toBeVisible();
    await page.getByRole("switch", { name: "on" }).click();
    await expect(page.getByText("Pending: on")).toBeVisible();
  });
});
