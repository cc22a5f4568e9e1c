import { type Page, expect } from "@playwright/test";
import { type Credentials, Device } from "../support/device";
import { PASSWORD, PHONE, addLamp, fill, follow, hydrated, open, press, setUp, test as base } from "../support/fixtures";
import { type Mailbox, startMailbox } from "../support/mailbox";
import type { Server } from "../support/server";

const test = base.extend<{ mailbox: Mailbox }>({
  mailbox: async ({}, use) => {
    const mailbox = await startMailbox();
    await use(mailbox);
    mailbox.close();
  },
  flags: ({ mailbox }, use) => use(mailbox.flags),
});

const MINUTE_MS = 60_000;

async function addSensor(server: Server, name: string): Promise<Device> {
  return new Device(server, await server.post<Credentials>("/products/sensor/devices", { name }));
}

async function addSensors(server: Server): Promise<void> {
  await server.post("/products", { key: "sensor", name: "Sensor", properties: { temperature: { type: "float", unit: "°C" } } });
}

async function choose(page: Page, label: string, option: string): Promise<void> {
  await page.getByLabel(label, { exact: true }).selectOption({ label: option });
}

for (const onStack of [false, true]) {
  test.describe(onStack ? "on the stack" : "by itself", () => {
    test.use({ onStack });

    test("a rule is made, tried and saved, and then alerts, switches and mails", async ({ page, server, mailbox, expectedErrors }) => {
      expectedErrors.push(/400/);
      await addSensors(server);
      const [sensor, lamp] = [await addSensor(server, "hall"), (await addLamp(server)).listen()];
      const earlier = [20, 33, 34, 29, 25, 31, 20].map((temperature, place) => ({ timestamp: Date.now() - (90 - 10 * place) * MINUTE_MS, properties: { temperature } }));
      await sensor.publish("data/report", { records: earlier });
      await setUp(page, server);

      await follow(page, "Alerts");
      await expect(page.getByText("All is quiet")).toBeVisible();
      await follow(page, "Channels");
      await fill(page, { Name: "Crew", Addresses: "crew@example.org", "Gather for, in seconds": "0" });
      await press(page, "Add channel");
      await press(page, "Send a test");
      await expect(page.getByText("The test was sent.")).toBeVisible();
      expect((await mailbox.next()).headers.subject).toBe("A test from Muster");

      await follow(page, "New rule");
      await expect(page).toHaveTitle("New rule · Muster");
      await fill(page, { Name: "Too warm: 100% & more" });
      await choose(page, "Product", "Sensor");
      await choose(page, "Watch", "temperature");
      await fill(page, { Threshold: "30", "Clears below": "31", "Held for": "1" });
      await page.getByLabel("Held for, unit").selectOption("seconds");
      await page.getByLabel("Crew").first().check();
      await press(page, "Add a command");
      await fill(page, { "Device to command": "lamp.d1" });
      await page.keyboard.press("Tab");
      await expect(page.getByRole("option", { name: "set on" })).toBeAttached();
      await expect(page.getByLabel("Command", { exact: true })).toHaveValue("");
      await choose(page, "Command", "set on");
      await choose(page, "Value to set", "on");
      await press(page, "Save rule");
      await expect(page.getByText("cannot be higher")).toBeVisible();
      await fill(page, { "Clears below": "28" });
      await press(page, "Try on history");
      await expect(page.getByText("It would have fired 2 times for hall, in 7 records.")).toBeVisible();
      await expect(page.getByRole("figure", { name: "temperature" }).locator("rect.alert")).toHaveCount(2);
      await fill(page, { Threshold: "99" });
      await expect(page.getByText("It would have fired")).toBeHidden();
      // The draft that was tried is in the address.
      await open(page, page.url());
      await press(page, "Save rule");
      const sentence = 'If temperature is above 30 for 1 second, raise a warning and notify Crew and set "on" to true on d1. It clears when temperature is below 28.';
      await expect(page.getByRole("row", { name: /Too warm: 100% & more/ })).toContainText(sentence);

      await page.setViewportSize(PHONE);
      await follow(page, "Inbox");
      await sensor.report({ temperature: 31.5 });
      const row = page.getByRole("row", { name: /Too warm/ });
      await expect(row).toContainText("hall: temperature is 31.5, above 30");
      expect((await lamp.next()).desired).toEqual({ on: true });
      const mail = await mailbox.next();
      expect([mail.to, mail.headers.subject]).toEqual([["crew@example.org"], "Warning: Too warm: 100% & more on hall"]);
      await press(row, "Acknowledge");
      await expect(row).toContainText("Acknowledged");
      await press(row, "Clear");
      await expect(page.getByText("All is quiet")).toBeVisible();
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.width);

      await open(page, /http\S+/.exec(mail.text)![0]);
      await fill(page, { Note: "Opened <b>a window</b>" });
      await press(page, "Add note");
      await expect(page.getByRole("listitem")).toContainText(["Opened", "Acknowledged by admin", "Cleared by admin", "Opened <b>a window</b>"]);
      await lamp.close();
    });
  });
}

test("the inbox keeps ticks while alerts arrive, and a silence shows on them", async ({ page, server }) => {
  await addSensors(server);
  const [first, second, third] = [await addSensor(server, "first"), await addSensor(server, "second"), await addSensor(server, "third")];
  await server.post("/rules", { name: "Hot", property: "temperature", above: 30 });
  await first.report({ temperature: 31 });
  await setUp(page, server);
  await follow(page, "1 alert");
  await page.getByLabel("Select Hot on first").check();
  await second.report({ temperature: 32 });
  await expect(page.getByLabel("Select Hot on second")).not.toBeChecked();
  await press(page, "Acknowledge ticked");
  await expect(page.getByRole("row", { name: /Hot/ })).toContainText(["Open", "Acknowledged"]);
  await choose(page, "State", "Open");
  await expect(page.getByRole("row", { name: /Hot/ })).toContainText(["second"]);
  await expect(page.getByRole("row", { name: /first/ })).toBeHidden();
  await press(page, "Acknowledge all");
  await press(page, "Acknowledge them");
  await expect(page.getByText("No alerts match")).toBeVisible();

  await follow(page, "Silences");
  await fill(page, { Reason: "Boiler service", Device: "sensor.third" });
  await press(page, "Add silence");
  await expect(page.getByRole("row", { name: /Boiler service/ })).toContainText("sensor.third");
  await third.report({ temperature: 33 });
  await open(page, "/devices/sensor/third");
  await expect(page.getByRole("row", { name: /Hot/ })).toContainText("Open, silenced");
  await expect(page.locator("rect.alert")).toHaveCount(1);
});

test.describe("with no script", () => {
  test.use({ javaScriptEnabled: false });

  test("a refused rule comes back as it was typed", async ({ page, server }) => {
    await addSensors(server);
    await page.goto(server.setupLink);
    await fill(page, { Username: "admin", Password: PASSWORD });
    await press(page, "Create admin");
    await page.goto("/alerts/rules/new");
    await choose(page, "Watch", "temperature");
    await press(page, "Update the form");
    await fill(page, { Name: "Hot", Threshold: "44", "Held for": "five" });
    await press(page, "Save rule");
    await expect(page.getByRole("alert")).toContainText('"five" is not a plain number');
    await fill(page, { "Held for": "5" });
    await press(page, "Save rule");
    await expect(page.getByRole("row", { name: /Hot/ })).toContainText("above 44 for 5 minutes");
  });
});

test("a forgotten password is replaced through a mailed link", async ({ page, server, mailbox }) => {
  await server.post("/users", { username: "owner@example.org", password: PASSWORD, role: "admin" });
  await open(page, "/login");
  await follow(page, "Locked out?");
  await fill(page, { "Mail address": "owner@example.org" });
  await press(page, "Send a link");
  await expect(page.getByText("a link is on its way")).toBeVisible();
  await open(page, /http\S+/.exec((await mailbox.next()).text)![0]);
  await fill(page, { "New password": "another long password" });
  await press(page, "Set password");
  await expect(page.getByRole("heading", { name: "Overview" })).toBeVisible();
});

// A browser subscribes through its maker's push service, so that one call is played here.
test("push is turned on for this browser, and the service worker shows what arrives", async ({ page, context, server }) => {
  await context.grantPermissions(["notifications"]);
  await page.addInitScript(() => {
    const keys = { auth: "A".repeat(22), p256dh: "BGsX0fLhLEJH-Lzm5WOkQPJ3A32BLeszoPShOUXYmMKWT-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU" };
    const subscription = { endpoint: "http://localhost/push", toJSON: () => ({ keys }) };
    PushManager.prototype.subscribe = () => Promise.resolve(subscription as unknown as PushSubscription);
  });
  await setUp(page, server);
  await follow(page, "admin");
  await hydrated(page);
  await press(page, "Turn push on here");
  await expect(page.getByText("Push is on here.")).toBeVisible();
  await expect(page.getByText("One of your phones or browsers takes pushes.")).toBeVisible();

  const session = await context.newCDPSession(page);
  const registered = new Promise<string>((resolve) => {
    session.on("ServiceWorker.workerRegistrationUpdated", ({ registrations }) => registrations.forEach(({ registrationId }) => resolve(registrationId)));
  });
  await session.send("ServiceWorker.enable");
  const data = JSON.stringify({ id: "msg_1", title: "Warning: Hot on hall", body: "- hall: 31", path: "/alerts/1" });
  const push = { origin: server.url, registrationId: await registered, data };
  const shown = async (): Promise<string[]> => {
    await session.send("ServiceWorker.deliverPushMessage", push);
    return page.evaluate(async () => (await (await navigator.serviceWorker.ready).getNotifications()).map(({ title }) => title));
  };
  await expect.poll(shown).toEqual(["Warning: Hot on hall"]);
});
