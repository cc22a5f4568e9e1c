import { execFile, spawn } from "node:child_process";
import { promisify } from "node:util";
import { type Page, expect } from "@playwright/test";
import { PHONE, fill, follow, open, press, setUp, test } from "../support/fixtures";
import type { Server } from "../support/server";

const LAMP = { type: "light", features: [{ type: "binary", property: "state", label: "State", access: 7, value_on: "ON", value_off: "OFF" }] };

/** For each: what it publishes first, the switch, and the command with its answer. */
const PRESETS = [
  {
    name: "Tasmota",
    device: "plug",
    first: { "tele/plug/LWT": "Online", "stat/plug/RESULT": { POWER: "OFF" } },
    control: "POWER",
    command: ["cmnd/plug/POWER", "ON"],
    answer: ["stat/plug/POWER", "ON"],
  },
  {
    name: "Shelly Gen2",
    device: "shellyplus1-a8",
    first: { "shellyplus1-a8/online": "true", "shellyplus1-a8/events/rpc": { method: "NotifyFullStatus", params: { "switch:0": { id: 0, output: false } } } },
    control: "Switch 0",
    command: ["shellyplus1-a8/rpc", { id: 1, method: "Switch.Set", params: { id: 0, on: true }, src: "shellyplus1-a8/rpc" }],
    answer: ["shellyplus1-a8/events/rpc", { method: "NotifyStatus", params: { "switch:0": { id: 0, output: true } } }],
  },
  {
    name: "Zigbee2MQTT",
    device: "hall/lamp",
    first: {
      "zigbee2mqtt/bridge/devices": [{ friendly_name: "hall/lamp", definition: { model: "LED1545G12", vendor: "IKEA", exposes: [LAMP] } }],
      "zigbee2mqtt/hall/lamp": { state: "OFF" },
    },
    control: "State",
    command: ["zigbee2mqtt/hall/lamp/set", { state: "ON" }],
    answer: ["zigbee2mqtt/hall/lamp", { state: "ON" }],
  },
] as const;

const asText = (payload: unknown) => (typeof payload === "string" ? payload : JSON.stringify(payload));

async function publish(login: string[], topic: string, payload: unknown): Promise<void> {
  await promisify(execFile)("mosquitto_pub", [...login, "-t", topic, "-m", asText(payload)]);
}

/** Returns the arguments that Mosquitto's clients log in with, and leaves the browser in the editor. */
async function addMapping(page: Page, server: Server, kind: string, fields: Record<string, string> = {}): Promise<string[]> {
  await setUp(page, server);
  await follow(page, "Mappings");
  await page.getByRole("combobox", { name: "Devices" }).selectOption({ label: kind });
  await fill(page, fields);
  await press(page, "Add mapping");
  const answer = page.locator("#new-mapping output");
  await expect(answer).toContainText("Password");
  const [, port = "", user = "", password = ""] = /Port: (\d+)\s+User: (\S+)\s+Password: (\S+)/.exec(await answer.innerText()) ?? [];
  await follow(page, fields.Name ?? kind);
  return ["-h", "127.0.0.1", "-p", port, "-u", user, "-P", password, "-q", "1"];
}

for (const { name, device, first, control, command, answer } of PRESETS) {
  test(`a ${name} device is adopted, and a tap switches it`, async ({ page, server }) => {
    const login = await addMapping(page, server, name);
    const listener = spawn("mosquitto_sub", [...login, "-t", command[0], "-W", "120"]);
    let heard = "";
    listener.stdout.on("data", (text: Buffer) => (heard += text.toString()));
    try {
      for (const [topic, payload] of Object.entries(first)) await publish(login, topic, payload);
      await expect(page.getByRole("article")).toHaveCount(2);
      await press(page, "Adopt all");
      await expect(page.getByText("Adopted 1 device.")).toBeVisible();

      await page.setViewportSize(PHONE);
      await follow(page, "Controls");
      const panel = page.getByRole("region", { name: device, exact: true });
      await expect(panel).toContainText("Online");
      await panel.getByRole("switch", { name: control }).click();
      await expect.poll(() => heard.split("\n")).toContain(asText(command[1]));
      await publish(login, answer[0], answer[1]);
      await expect(panel).toContainText("Confirmed");
    } finally {
      listener.kill();
    }
  });
}

test("the editor tries a draft on real messages, and the inbox adopts their device", async ({ page, server, expectedErrors }) => {
  const login = await addMapping(page, server, "Other JSON or plain text", { Topic: "sensors/{device}", Name: "Sensors" });
  await publish(login, "sensors/attic", { data: { t: 21.5 }, note: "<b>hot</b>" });
  const message = page.getByRole("article");
  await expect(message.getByRole("listitem")).toHaveText(["data.t 21.5", "note <b>hot</b>"]);

  const definition = page.getByRole("textbox", { name: "Definition" });
  expectedErrors.push(/400|500/);
  await definition.fill('{"readings": [{"topic": "sensors/{device}", "propertys": {}}]}');
  await press(page, "Try on the messages");
  await expect(page.getByText(/unknown field `propertys`/)).toBeVisible();
  await definition.fill('{"readings": [{"topic": "sensors/{device}", "properties": {"temp": "data.t"}}]}');
  await press(page, "Try on the messages");
  await expect(message.getByRole("listitem")).toHaveText(["temp 21.5"]);
  await expect(page.getByText("It is not saved")).toBeVisible();
  await press(page, "Save");
  await expect(page.getByText("Saved.")).toBeVisible();

  await follow(page, "Choose in the inbox");
  await press(page, "Adopt");
  await follow(page, "Open the device");
  await expect(page.getByRole("group", { name: "temp reading" })).toContainText("21.5");
  await open(page, "/mappings/1");
  await expect(definition).toHaveValue(/"temp": "data\.t"/);
});
