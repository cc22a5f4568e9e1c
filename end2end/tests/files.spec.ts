import { readFileSync } from "node:fs";
import { type Page, expect } from "@playwright/test";
import { Device } from "../support/device";
import { addLamp, follow, open, press, setUp, test } from "../support/fixtures";

test.use({ timezoneId: "Asia/Tokyo" });

async function choose(page: Page, text: string): Promise<void> {
  await page.getByLabel("CSV file").setInputFiles({ name: "devices.csv", mimeType: "text/csv", buffer: Buffer.from(text) });
}

async function download(page: Page, link: string): Promise<string[]> {
  const [file] = await Promise.all([page.waitForEvent("download"), follow(page, link)]);
  return readFileSync(await file.path(), "utf8").trim().split(/\r?\n/);
}

test("a list is previewed and imported, and its devices and their history are exported", async ({ page, server }) => {
  await setUp(page, server);
  await addLamp(server);
  await follow(page, "Devices");
  await follow(page, "Import");
  await choose(page, "Name;Label\r\nd1;Desk\r\nhall lamp;Hall\r\n");
  await expect(page.getByRole("row", { name: /Line 3/ })).toContainText("use only letters");
  await expect(page.getByRole("button", { name: "Import" })).toHaveCount(0);

  await choose(page, "Name;Label\r\nd1;Desk\r\nhall;<b>Hall</b>\r\n");
  await expect(page.getByRole("row", { name: /hall/ })).toContainText("Created<b>Hall</b>");
  await press(page, "Import");
  await expect(page.getByText("Imported: 1 new, 1 updated, 0 unchanged")).toBeVisible();
  const [, username = "", password = ""] = (await download(page, "Download credentials"))[1]?.split(",") ?? [];
  await new Device(server, { username, password }).report({ level: 40 });

  await open(page, "/devices?search=hall");
  expect((await download(page, "Export")).slice(1)).toEqual([expect.stringMatching(/^lamp,hall,<b>Hall<\/b>,/)]);
  await open(page, "/devices/lamp/hall");
  expect(await download(page, "Export")).toEqual(["time,on,level", expect.stringMatching(/^20[\d-]+T[\d:.]+\+09:00,,40$/)]);
});
