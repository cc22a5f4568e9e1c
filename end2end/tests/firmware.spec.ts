import { type Page, expect } from "@playwright/test";
import { PHONE, addLamp, fill, follow, open, press, setUp, test } from "../support/fixtures";

const slowly = expect.configure({ timeout: 150_000 });

async function chooseImage(page: Page, version: string, bytes = 20_000): Promise<void> {
  await follow(page, "Upload an image");
  const file = { name: "image.bin", mimeType: "application/octet-stream", buffer: Buffer.alloc(bytes, version) };
  await page.getByLabel("Image", { exact: true }).setInputFiles(file);
  await fill(page, { Version: version });
}

async function rollOut(page: Page, version: string, summary: string): Promise<void> {
  await follow(page, "Firmware");
  await follow(page, "Images");
  await follow(page.getByRole("row", { name: `sensor ${version}` }), "Roll out");
  await fill(page, { Waves: "20, 10%", "Devices at once": "100", "Soak after a wave, minutes": "0" });
  await press(page, "Review");
  await expect(page.getByRole("status").getByText(summary)).toBeVisible();
  await press(page, "Start rollout");
  await expect(page.getByRole("heading", { name: `sensor ${version}` })).toBeVisible();
}

const wave = (page: Page, number: number) => page.getByRole("region", { name: `Wave ${number}` }).getByRole("listitem");

for (const onStack of [false, true]) {
  test.describe(onStack ? "on the stack" : "by itself", () => {
    test.use({ onStack });

    test("1,000 devices are updated in three waves, and a bad image gets no further than the first", async ({ page, server }) => {
      test.setTimeout(600_000);
      await server.post("/products", { key: "sensor", name: "Sensor", properties: { temperature: { type: "float" } } });
      await setUp(page, server);
      await follow(page, "Firmware");
      await follow(page, "Simulated devices");
      await fill(page, { Name: "trial", Twins: "1000" });
      await page.locator("summary", { hasText: "Firmware" }).click();
      await fill(page, { "Bad version": "3.0.0", "Updates to it that fail, %": "50" });
      await press(page, "Start");
      await expect(page.getByRole("heading", { name: "trial" })).toBeVisible();

      await follow(page, "Firmware");
      for (const version of ["2.0.0", "3.0.0"]) {
        await chooseImage(page, version);
        await press(page, "Publish");
        await slowly(page.getByRole("row", { name: `sensor ${version}` })).toContainText("Not signed");
      }
      await follow(page, "Versions");
      const versions = page.locator(".versions li");
      await slowly(versions).toHaveText([/^1\.0\.0\s*1,000 devices$/]);

      await rollOut(page, "2.0.0", "1,000 devices will be updated to 2.0.0, in waves of 20 + 100 + 880.");
      await slowly(page.getByText("Finished", { exact: true })).toBeVisible();
      for (const [number, size] of [20, 100, 880].entries()) await expect(wave(page, number + 1)).toHaveText([`${size} succeeded`]);

      await rollOut(page, "3.0.0", "1,000 devices will be updated to 3.0.0");
      await slowly(page.getByRole("alert")).toContainText(/Halted: in wave 1, \d+ of 20 failed/);
      await expect(page.locator("#causes")).toContainText("The simulated installation failed");
      await slowly(wave(page, 1).filter({ hasText: "updating" })).toHaveCount(0);
      await expect(wave(page, 2)).toHaveText(["100 waiting"]);
      await expect(wave(page, 3)).toHaveText(["880 waiting"]);
      const updated = parseInt(await wave(page, 1).filter({ hasText: "succeeded" }).innerText());
      await page.getByLabel("State", { exact: true }).selectOption("Failed");
      await expect(page.getByRole("row").nth(1)).toContainText(/2\.0\.0 to 3\.0\.0, in wave 1\s*Failed\s*The simulated installation failed/);
      await follow(page, "Overview");
      await follow(page, "Rollout 2 (sensor 3.0.0)");

      await press(page, "Roll back");
      await press(page, "Roll back now");
      await expect(page.getByRole("heading", { name: "Rollback of sensor 3.0.0" })).toBeVisible();
      await slowly(page.getByText("Finished", { exact: true })).toBeVisible();
      await expect(wave(page, 1)).toHaveText([`${updated} succeeded`]);
      await page.getByRole("row").nth(1).getByRole("link").click();
      await expect(page.getByText("It runs 2.0.0")).toBeVisible();
      await expect(page.getByRole("row", { name: /Succeeded/ })).toHaveText([/3\.0\.0 to 2\.0\.0/, /2\.0\.0 to 3\.0\.0/, /1\.0\.0 to 2\.0\.0/]);
      await open(page, "/firmware");
      await expect(versions).toHaveText([/^2\.0\.0\s*1,000 devices$/]);

      const { items } = await server.get<{ items: { wave: number; attempts: number }[] }>("/rollouts/2/devices?limit=1000");
      expect(items.filter(({ wave, attempts }) => wave > 1 && attempts === 0)).toHaveLength(980);
    });
  });
}

test("on a phone an upload shows its progress, and a mistake is named before anything is sent", async ({ page, server, expectedErrors }) => {
  expectedErrors.push(/400|409/);
  await page.setViewportSize(PHONE);
  await addLamp(server);
  await setUp(page, server);
  await open(page, "/firmware/images");
  await chooseImage(page, "1.0", 3_000_000);
  await fill(page, { Signature: "abc", Notes: "<b>First</b>" });
  await press(page, "Publish");
  await expect(page.getByText("The signature must be 128 hex digits.")).toBeVisible();

  const network = await page.context().newCDPSession(page);
  const throttle = (uploadThroughput: number) =>
    network.send("Network.emulateNetworkConditions", { offline: false, latency: 0, downloadThroughput: -1, uploadThroughput });
  await throttle(500_000);
  await fill(page, { Signature: "" });
  await press(page, "Publish");
  await expect(page.getByText(/Uploading… [1-9]\d?%/)).toBeVisible();
  await throttle(-1);
  await expect(page.getByRole("row", { name: /lamp 1\.0/ })).toContainText("<b>First</b>");

  await follow(page, "Roll out");
  await fill(page, { Waves: "ten" });
  await press(page, "Review");
  await expect(page.getByRole("alert")).toContainText("neither a count of devices nor a share");
  await fill(page, { Waves: "5" });
  await press(page, "Review");
  await expect(page.getByText("Waiting until they report a version: 1 device.")).toBeVisible();
  await press(page, "Start rollout");
  await expect(page.getByRole("row", { name: /d1/ })).toContainText("It has not reported a version.");
  await press(page, "Pause");
  await press(page, "Resume");
  await press(page, "Cancel rollout");
  await press(page, "End it");
  await expect(page.getByRole("row", { name: /d1/ })).toContainText("The rollout ended first.");
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.width);

  await open(page, "/firmware/images");
  await press(page, "Delete");
  await press(page, "Delete image");
  await expect(page.getByText("No images yet")).toBeVisible();
});
