import { expect } from "@playwright/test";
import jsQR from "jsqr";
import { PHONE, addLamp, follow, open, press, setUp, test } from "../support/fixtures";

test.use({ viewport: PHONE, hasTouch: true });

test("a phone can install the app, keeps favourites, and queues no tap while it is offline", async ({ page, context, server, expectedErrors }) => {
  await addLamp(server);
  await server.post("/products/lamp/devices", { name: "d2" });
  await server.post("/groups", { name: "Porch" });
  await server.post("/bulk", { action: { type: "addToGroup", group: 1 }, devices: ["lamp.d2"] });
  await setUp(page, server);
  await page.evaluate(async () => void (await navigator.serviceWorker.ready));
  const { installabilityErrors } = await (await context.newCDPSession(page)).send("Page.getInstallabilityErrors");
  // A test's browser has no profile to install into.
  expect(installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito")).toEqual([]);

  await press(page, "More");
  await follow(page, "Products");
  await expect(page.getByRole("link", { name: "Explore" })).toBeHidden();
  await follow(page, "Controls");
  await press(page.getByRole("region", { name: "d1" }), "Favourite");
  await follow(page, "Porch");
  await expect(page.locator(".panel h2")).toHaveText(["d2"]);
  await follow(page, "Favourites");
  await expect(page.locator(".panel h2")).toHaveText(["d1"]);

  expectedErrors.push(/net::ERR_/);
  // A link that has died without notice gives no answer at all.
  await context.route("**/ui/*desired", () => {}, { times: 1 });
  await page.getByRole("switch").tap();
  await expect(page.getByRole("alert")).toContainText("may not have arrived");
  await server.stop();
  await page.getByRole("switch").tap();
  await expect(page.getByRole("alert")).toContainText("nothing is kept to send later");
  await expect(page.getByText("Not live")).toBeVisible();
  await server.start();
  await expect(page.getByText("Not live")).toBeHidden();
  await expect(page.getByRole("switch")).not.toBeChecked();
  await open(page, "/devices/lamp/d1?tab=commands");
  await expect(page.getByText("No commands")).toBeVisible();
});

test("a device's QR code, as a camera reads it, opens its page", async ({ page, server }) => {
  await addLamp(server);
  await setUp(page, server);
  await open(page, "/devices/lamp/d1");
  await press(page, "QR code");
  const pixels = await page.getByRole("img", { name: /QR code/ }).evaluate(async (image: HTMLImageElement) => {
    await image.decode();
    const canvas = new OffscreenCanvas(256, 256).getContext("2d")!;
    canvas.drawImage(image, 0, 0, 256, 256);
    return [...canvas.getImageData(0, 0, 256, 256).data];
  });
  expect(jsQR(Uint8ClampedArray.from(pixels), 256, 256)?.data).toBe(`${server.url}/devices/lamp/d1`);
});
