import { expect } from "@playwright/test";
import { addLamp, fill, follow, open, press, setUp, test } from "../support/fixtures";

test("history is previewed with its errors and its old rows, and then imported", async ({ page, server }) => {
  await addLamp(server);
  await setUp(page, server);
  await open(page, "/devices/import");
  await follow(page, "Import history");
  const daysAgo = (days: number) => new Date(Date.now() - days * 86_400_000).toISOString();
  const rows = ["Time;Level", `${daysAgo(1)};40`, `${daysAgo(100)};50`, `${daysAgo(2)};<b>bright</b>`];
  await page.getByLabel("CSV file").setInputFiles({ name: "old.csv", mimeType: "text/csv", buffer: Buffer.from(rows.join("\r\n")) });
  await fill(page, { Device: "d1" });
  await press(page, "Preview");

  await expect(page.locator("#import")).toContainText("Rows from before raw retention: 1");
  await expect(page.getByRole("row", { name: "Line 4" })).toContainText("<b>bright</b>");
  await press(page, "Import the rest");
  await expect(page.getByText("The history is imported.")).toBeVisible();
  const { points } = await server.get<{ points: [number, number][] }>("/products/lamp/devices/d1/history?property=level&every=1d&agg=max");
  expect(points.map(([, value]) => value)).toEqual([50, 40]);
});
