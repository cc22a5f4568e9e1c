import { expect } from "@playwright/test";
import { Device, paste } from "../support/device";
import { PHONE, fill, follow, press, setUp, shown, test } from "../support/fixtures";

test("from set-up to a live chart and a switched device, in one page load", async ({ page, server }) => {
  await setUp(page, server);
  let loads = 0;
  page.on("load", () => (loads += 1));

  await test.step("make a product", async () => {
    await follow(page, "New product");
    await fill(page, { Name: "Thermostat", Key: "thermo" });
    await fill(page.getByRole("group", { name: "Property 1" }), { "Property name": "temperature", Unit: "°C" });
    await press(page, "Add a property");
    const second = page.getByRole("group", { name: "Property 2" });
    await second.getByLabel("Type").selectOption("enum");
    await fill(second, { "Property name": "heating", "Values, with commas": "on, off" });
    await second.getByLabel("Writable").check();
    await press(page, "Create product");
    await expect(page.getByRole("heading", { name: "New device" })).toBeVisible();
  });

  const device = await test.step("make a device, and paste its line", async () => {
    await fill(page, { Name: "dev-001", Label: "Hall #1" });
    await press(page, "Create device");
    await expect(page.getByText("Waiting for its first report")).toBeVisible();
    await paste(await shown(page, "Send a report from a terminal"));
    await expect(page.getByText("Its first report has arrived")).toBeVisible();
    const username = await shown(page, "Username and client id");
    return new Device(server, { username, password: await shown(page, "Password") });
  });

  await test.step("see the value and the chart change", async () => {
    await follow(page, "Open the device");
    const reading = page.getByRole("group", { name: "temperature reading" });
    const chart = page.getByRole("figure", { name: "temperature" });
    await expect(reading).toContainText("21.5 °C");
    await expect(chart).toContainText("21.5 °C");
    const drawn = await chart.locator(".plot").innerHTML();
    await device.report({ temperature: 27.25 });
    await expect(reading).toContainText("27.25 °C");
    await expect(chart).toContainText("21.5 to 27.25 °C");
    expect(await chart.locator(".plot").innerHTML()).not.toBe(drawn);
    await follow(page, "24h");
    await expect(page).toHaveURL(/range=24h/);
  });

  await page.setViewportSize(PHONE);
  await follow(page, "Controls");
  const panel = page.getByRole("region", { name: "Hall #1" });
  const toggle = panel.getByRole("switch", { name: "heating" });

  await test.step("switch it on a phone, and see it confirmed", async () => {
    const listener = device.listen();
    await expect(panel).toContainText("Online");
    await expect(toggle).not.toBeChecked();
    await toggle.click();
    const command = await listener.next();
    expect(command.desired).toEqual({ heating: "on" });
    await expect(panel).toContainText("Pending: on. Sent");
    await expect(toggle).toHaveAttribute("aria-busy", "true");
    await device.report(command.desired);
    await expect(panel).toContainText("Now on · Confirmed");
    await expect(toggle).toBeChecked();
    await expect(toggle).toHaveAttribute("aria-busy", "false");
    await listener.close();
  });

  await test.step("switch it while it is offline, and see it delivered on return", async () => {
    await expect(panel).toContainText("Offline");
    await toggle.click();
    await expect(panel).toContainText("The device is offline, and gets it when it returns");
    const listener = device.listen();
    const command = await listener.next();
    expect(command.desired).toEqual({ heating: "off" });
    await device.report(command.desired);
    await expect(panel).toContainText("Now off · Confirmed");
    await listener.close();
  });

  expect(loads).toBe(0);
});
