import { spawn } from "node:child_process";
import { expect } from "@playwright/test";
import { PHONE, fill, follow, open, press, setUp, test } from "../support/fixtures";

const TOKEN = "A1_TEST_TOKEN";

for (const role of ["device", "gateway"]) {
  test(`ThingsBoard's own client, as a ${role}, reports, is switched and answers a call`, async ({ page, server }) => {
    const properties = { on: { type: "bool", writable: true } };
    await server.post("/products", { key: "pump", name: "Pump", learn: true, properties });
    await setUp(page, server);
    await open(page, "/devices/new");
    await fill(page, { Name: "old" });
    await page.locator("summary", { hasText: "ThingsBoard" }).click();
    await fill(page, { "Access token": TOKEN });
    if (role === "gateway") {
      await page.locator("summary", { hasText: "Gateway" }).click();
      await page.getByRole("checkbox", { name: "This device is a gateway" }).check();
    }
    await press(page, "Create device");
    await expect(page.getByRole("heading", { name: "old is ready to connect" })).toBeVisible();

    const env = { ...process.env, PYTHONPATH: process.env.THINGSBOARD_CLIENT };
    const script = "../server/tests/clients/thingsboard.py";
    const client = spawn("python3", [script, role, server.mqttPort, TOKEN], { env, stdio: ["pipe", "pipe", "inherit"] });
    let printed = "";
    client.stdout.on("data", (text: Buffer) => (printed += text.toString()));
    const lines = () => printed.split("\n").slice(0, -1).filter((line) => line.startsWith("{"));
    const receives = (message: object) => expect.poll(() => lines().map((line) => JSON.parse(line) as unknown)).toContainEqual(message);
    try {
      await receives({ attributes: role === "device" ? { client: { "Serial number": "A-1" } } : "A-1" });
      const title = role === "device" ? "old" : "Pump #2";
      await page.setViewportSize(PHONE);
      await follow(page, "Controls");
      const panel = page.getByRole("region", { name: title, exact: true });
      await expect(panel).toContainText("Online");
      await panel.getByRole("switch", { name: "on" }).click();
      await receives({ shared: { on: true } });

      const { items } = await server.get<{ items: { name: string; label: string }[] }>("/products/pump/devices");
      const path = `/products/pump/devices/${items.find(({ name, label }) => (label || name) === title)?.name ?? ""}`;
      const { id } = await server.post<{ id: string }>(`${path}/commands`, { method: "prime", params: { seconds: 3 } });
      await receives({ call: { method: "prime", params: { seconds: 3 } } });
      await expect.poll(() => server.get(`${path}/commands/${id}`)).toMatchObject({ status: "confirmed", result: { echo: { seconds: 3 } } });
      await open(page, path.replace("/products/pump/devices", "/devices/pump"));
      await expect(page.getByRole("main")).toContainText(/21\.5/);
      await expect(page.getByRole("main")).toContainText("Serial number");
    } finally {
      client.kill();
    }
  });
}
