import { expect } from "@playwright/test";
import { addLamp, fill, follow, open, press, setUp, test } from "../support/fixtures";

const MINUTE = 60_000;

test("the explorer keeps a spike, a gap and a loss in view, reads out, and zooms", async ({ page, server }) => {
  const device = await addLamp(server);
  const now = Date.now();
  const minutes = Array.from({ length: 1_400 }, (_, back) => back).filter((back) => back < 300 || back > 500);
  const records = minutes.map((back) => ({ timestamp: now - back * MINUTE, properties: { level: back === 720 ? 97 : 10, on: back < 900 } }));
  const losses = [{ generation: "g", from: 1, to: 40, reason: "overflow", firstAt: now - 480 * MINUTE, lastAt: now - 320 * MINUTE }];
  await device.publish("data/report", { records, losses });
  await setUp(page, server);
  await follow(page, "Explore");
  await follow(page, "level");
  const [chart, readout] = [page.getByRole("figure", { name: "No unit" }), page.getByRole("region", { name: "Readout" })];
  await expect(chart.locator('polyline[stroke-width="2"]')).toHaveCount(2);
  await expect(chart.locator(".levels span").first()).toHaveText("100");
  await expect(chart.locator("rect.loss")).toHaveCount(1);
  await expect(readout).toContainText("40 records declared lost");
  await follow(page, "on");
  await expect(page.getByRole("figure", { name: "d1 · on" }).locator("rect:not(.loss)")).toHaveCount(3);

  const pointAt = async (minutesBack: number): Promise<void> => {
    const { x, y, width } = (await chart.locator(".overlay").boundingBox())!;
    await page.mouse.move(x + width * (1 - minutesBack / 1_440), y + 20);
  };
  await chart.scrollIntoViewIfNeeded();
  await pointAt(1_100);
  await expect(readout.locator("strong")).toHaveText(["10", "off"]);
  await pointAt(400);
  await expect(readout.locator("strong")).toHaveText(["No reading", "No reading"]);
  await pointAt(780);
  await page.mouse.down();
  await pointAt(660);
  await page.mouse.up();
  await expect(page).toHaveURL(/from=\d+&to=\d+/);
  const { searchParams } = new URL(page.url());
  expect(Math.round((Number(searchParams.get("to")) - Number(searchParams.get("from"))) / (10 * MINUTE))).toBe(12);
  await open(page, page.url());
  await expect(chart.locator('polyline[stroke-width="2"]')).toHaveCount(1);
  await expect(chart.locator(".levels span").first()).toHaveText("100");
  await follow(readout.getByRole("listitem").first(), "Remove");
  await expect(page.getByRole("figure")).toHaveCount(1);
});

test.describe("in Tokyo", () => {
  test.use({ timezoneId: "Asia/Tokyo" });

  test("the explorer takes dates in the browser's zone", async ({ page, server }) => {
    await addLamp(server);
    await setUp(page, server);
    await open(page, "/explore?series=lamp.d1/level");
    await fill(page, { From: "2025-03-02T09:00", To: "2025-03-03T09:00" });
    await press(page, "Show");
    await expect(page).toHaveURL(new RegExp(`from=${Date.UTC(2025, 2, 2)}&to=${Date.UTC(2025, 2, 3)}`));
    await follow(page, "Later");
    await expect(page.getByLabel("From")).toHaveValue("2025-03-03T03:00");
  });
});
