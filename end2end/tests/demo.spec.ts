import { AxeBuilder } from "@axe-core/playwright";
import { type Page, expect } from "@playwright/test";
import { PHONE, open, press, test } from "../support/fixtures";

const DEVICE = "/devices/thermostat/climate-04";
const TABS = ["shadow", "commands", "events", "refusals", "ledger", "settings"].map((tab) => `${DEVICE}?tab=${tab}`);
const PAGES = ["/", "/controls", "/devices", "/devices/new", `${DEVICE}?range=24h`, ...TABS, "/products"];
const MORE_PAGES = ["/devices/import","/products/thermostat/model", "/access", "/access?tab=keys", "/account", "/login"];

const GATEWAY_PAGES = ["", "/site/gateway-01/report", "/snapshots", "/plan"].map((path) => `/gateways${path}`);

test.use({ flags: ["--demo"] });

async function enter(page: Page): Promise<void> {
  await open(page, "/");
  await press(page, "Sign in");
  await expect(page.getByRole("link", { name: /Devices online/ })).toContainText(/[89]/);
}

test("the demo's fleet is live, and obeys", async ({ page }) => {
  await enter(page);
  await open(page, "/devices/plug/plug-01");
  await page.getByRole("switch", { name: "Power" }).click();
  await expect(page.getByText("Now off · Confirmed")).toBeVisible();
  await expect(page.getByRole("group", { name: "Load reading" })).toContainText(/\D0 W/);
});

for (const [name, viewport, colorScheme] of [
  ["a desktop, in light", { width: 1280, height: 800 }, "light"],
  ["a phone, in the dark", PHONE, "dark"],
] as const) {
  test(`every page is accessible and fits ${name}`, async ({ page }) => {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    await enter(page);
    for (const path of [...PAGES, ...GATEWAY_PAGES, ...MORE_PAGES]) {
      await open(page, path);
      const { violations } = await new AxeBuilder({ page }).options({ preload: false }).analyze();
      expect.soft(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)), path).toEqual([]);
      expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), path).toBe(viewport.width);
    }
  });
}
