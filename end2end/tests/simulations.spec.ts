import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { PHONE, addLamp, fill, follow, open, press, setUp, test } from "../support/fixtures";

for (const onStack of [false, true]) {
  test.describe(onStack ? "on the stack" : "by itself", () => {
    test.use({ onStack });

    test("a fleet of 1,000 twins appears live, trips a rule and is removed again", async ({ page, server, expectedErrors }) => {
      test.setTimeout(400_000);
      const slowly = expect.configure({ timeout: 150_000 });
      const missing: string[] = [];
      page.on("response", (response) => response.status() === 404 && missing.push(response.url()));
      await addLamp(server);
      await server.post("/products", { key: "sensor", name: "Sensor", properties: { temperature: { type: "float", unit: "°C" } } });
      await server.post("/rules", { name: "Too warm", productKey: "sensor", property: "temperature", above: 30 });
      await setUp(page, server);

      await follow(page, "Simulations");
      await expect(page.getByText("No simulations yet")).toBeVisible();
      await follow(page, "New simulation");
      await fill(page, { Name: "trial", Twins: "1000" });
      await page.getByLabel("Product").selectOption("Sensor");
      await page.getByText("Shapes of the readings").click();
      await fill(page, { Shapes: '{"temperature": {"mean": 29.6, "swing": 0, "noise": 0.5}}' });
      await press(page, "Start");
      await expect(page.getByRole("heading", { name: "trial" })).toBeVisible();
      await slowly(page.getByRole("figure", { name: "temperature, mean" })).toBeVisible();

      await follow(page, "Overview");
      await slowly(page.getByRole("link", { name: /Devices online/ })).toContainText("1,000");
      await slowly(page.getByRole("row", { name: /Too warm/ }).first()).toContainText(/trial-\d+: temperature is 30\.\d+, above 30/);
      await follow(page, "Simulations");
      await follow(page, "trial");
      await follow(page, "Its devices");
      await expect(page.getByRole("row", { name: /trial-00001/ })).toContainText(/Online\s*Simulated/);

      await page.goBack();
      await press(page, "Stop");
      await slowly(page.getByText("Stopped", { exact: true })).toBeVisible();
      expect(missing).toEqual([]);
      // Its page may ask for it once more.
      expectedErrors.push(/404/);
      await press(page, "Remove");
      await press(page, "Remove simulation");
      await slowly(page.getByText("No simulations yet")).toBeVisible();
      await follow(page, "Devices");
      await expect(page.getByRole("row", { name: /Offline|Online/ })).toHaveText([/^d1/]);
      await follow(page, "Alerts");
      await expect(page.getByRole("row", { name: /Too warm/ })).toHaveCount(0);
    });
  });
}

test("households run on a phone, and give plots, a story and a download", async ({ page, server, expectedErrors }) => {
  expectedErrors.push(/400/);
  await page.setViewportSize(PHONE);
  await setUp(page, server);
  await open(page, "/simulations/new");
  await expect(page.getByText("No product to simulate")).toBeVisible();
  await follow(page, "household");
  await fill(page, { Name: "my homes", Twins: "50", Hours: "72" });
  await press(page, "Start");
  await expect(page.getByText("may hold only letters")).toBeVisible();
  await fill(page, { Name: "homes" });
  await press(page, "Start");
  await expect(page.getByText("Finished", { exact: true })).toBeVisible();
  await expect(page.getByRole("figure", { name: "Actions in a tick" })).toContainText("COOK");

  const saving = page.waitForEvent("download");
  await page.getByRole("link", { name: /Download events/ }).click();
  expect(readFileSync(await (await saving).path(), "utf8").trimEnd().split("\n")).toHaveLength(3_600);

  await fill(page, { Twin: "twin-00042" });
  await press(page, "Show story");
  await expect(page.getByRole("heading", { name: "twin-00042" })).toBeVisible();
  await expect(page.getByRole("row", { name: /hunger/ })).toHaveCount(48);
  await follow(page, "Next page");
  await expect(page.getByRole("row", { name: /hunger/ })).toHaveCount(24);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.width);
});
