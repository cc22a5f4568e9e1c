import { expect } from "@playwright/test";
import { addLamp, fill, follow, hydrated, open, press, setUp, shown, test } from "../support/fixtures";

test("a product's dashboard is built, arranged by dragging and by keyboard, and switches its device", async ({ page, server }) => {
  const device = await addLamp(server);
  await server.post("/products/lamp/devices", { name: "d2" });
  await device.report({ level: 40, on: false });
  await setUp(page, server);
  await follow(page, "Dashboards");
  await fill(page, { Name: "Lamps" });
  await page.getByRole("combobox", { name: "For" }).selectOption("Lamp");
  await press(page, "Create dashboard");
  const titles = page.locator(".widget > h2");
  const kinds = ["Value", "Gauge", "Switch", "Slider", "Chart", "Table", "Fleet summary"];
  for (const kind of kinds) {
    await page.getByRole("combobox", { name: "Widget" }).selectOption(kind);
    await fill(page, { Title: kind });
    if (kind !== "Fleet summary") await fill(page, { Property: kind === "Switch" ? "on" : "level" });
    await press(page, "Add widget");
    await expect(titles.last()).toHaveText(kind);
  }

  const widget = (name: string) => page.getByRole("article", { name, exact: true });
  await page.getByRole("button", { name: "Arrange Value" }).hover();
  await page.mouse.down();
  await widget("Switch").hover();
  await page.mouse.up();
  await expect(titles).toHaveText(["Gauge", "Switch", "Value", ...kinds.slice(3)]);
  await page.keyboard.press("ArrowLeft");
  await expect(titles).toHaveText(["Gauge", "Value", ...kinds.slice(2)]);
  await expect(page.getByRole("button", { name: "Arrange Value" })).toBeFocused();
  await page.keyboard.press("Shift+ArrowRight");
  await expect(widget("Value")).toHaveClass(/w2/);
  await follow(widget("Value"), "Change");
  await expect(page.getByRole("combobox", { name: "Property" })).toHaveValue("level");
  await fill(page, { Title: "Brightness" });
  await press(page, "Save widget");
  await expect(titles).toHaveText(["Gauge", "Brightness", ...kinds.slice(2)]);
  await expect(widget("Brightness")).toHaveClass(/w2/);
  await widget("Gauge").getByRole("button", { name: "Remove" }).dblclick();
  await expect(titles).toHaveCount(6);
  await follow(page, "Done");

  await open(page, page.url());
  await expect(widget("Brightness")).toContainText("40");
  await expect(widget("Table").locator("tbody tr")).toHaveText([/d140/, /d2/]);
  await expect(widget("Fleet summary")).toContainText("of 2 online");
  const listener = device.listen();
  await page.getByRole("slider").fill("65");
  expect((await listener.next()).desired).toEqual({ level: 65 });
  await page.getByRole("switch").click();
  await expect(widget("Switch")).toContainText("Pending: on");
  await listener.close();
  await page.getByRole("combobox", { name: "Device" }).selectOption("d2");
  await expect(widget("Brightness")).toContainText("Not reported yet");
});

test("a wall comes back after an outage, and a link is read-only until it is revoked", async ({ page, browser, server, expectedErrors }) => {
  const device = await addLamp(server);
  const widgets = ["value", "slider"].map((type) => ({ type, title: type, device: "lamp.d1", property: "level" }));
  await server.post("/dashboards", { name: "Hall", widgets });
  await setUp(page, server);
  await open(page, "/dashboards/1");
  await follow(page, "Share");
  await press(page, "Make link");
  const visitor = await browser.newPage();
  await open(visitor, await shown(page, "Read-only link"));
  await follow(page, "Done");
  await follow(page, "Wall mode");
  await expect(page.getByRole("navigation", { name: "Main" })).toBeHidden();

  expectedErrors.push(/net::ERR_/);
  await visitor.evaluate(async () => void (await navigator.serviceWorker.ready));
  await server.stop();
  await expect(page.getByText("Not live")).toBeVisible();
  await visitor.reload();
  await expect(visitor.getByRole("heading", { name: "No connection" })).toBeVisible();
  await server.start();
  await device.report({ level: 33 });
  for (const screen of [page, visitor]) await expect(screen.getByRole("article", { name: "value" })).toContainText("33");
  await expect(visitor.getByRole("slider")).toHaveCount(0);
  await hydrated(visitor);

  await open(page, "/dashboards/1?mode=share");
  await press(page, "Revoke");
  await press(page, "Revoke link");
  await expect(visitor.getByRole("alert")).toContainText("revoked");
  await expect(visitor.getByRole("article")).toHaveCount(0);
  await visitor.close();
});
