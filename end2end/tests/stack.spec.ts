import { execFileSync } from "node:child_process";
import { expect } from "@playwright/test";
import { PHONE, addLamp, follow, press, setUp, test } from "../support/fixtures";

test("the System page shows each service, and a refused point until it is tried again", async ({ page, server }) => {
  const influx = new URL(server.services.MUSTER_INFLUX_URL ?? "");
  const headers = { authorization: `Basic ${btoa(`${influx.username}:${decodeURIComponent(influx.password)}`)}` };
  const tell = async (path: string, body?: string) =>
    (await fetch(`${influx.origin}/${path}`, { method: "POST", headers, body: body ?? null })).ok;
  await setUp(page, server);
  await follow(page, "System");
  for (const name of ["Mosquitto 2", "PostgreSQL 1", "Redis ", "InfluxDB 1"]) {
    await expect(page.getByRole("row").filter({ hasText: name })).toContainText("Working");
  }
  await expect(page.getByText("In step with the devices here")).toBeVisible();

  const lamp = await addLamp(server);
  await lamp.report({ level: 1 });
  // InfluxDB lists a measurement before it has the point, which would then outlive the drop.
  const stored = `${influx.origin}/query?db=muster&q=SELECT+level+FROM+lamp`;
  await expect.poll(async () => (await fetch(stored, { headers })).text()).toContain('"values"');
  expect(await tell("query?db=muster&q=DROP+MEASUREMENT+lamp")).toBe(true);
  expect(await tell("write?db=muster", 'lamp level="by another program"')).toBe(true);
  await lamp.report({ level: 40 });
  await expect(page.getByRole("row").filter({ hasText: "d1" })).toContainText("field type conflict");
  await press(page, "Try again");
  await expect(page.getByText("0 stored, 1 refused again")).toBeVisible();
  expect(await tell("query?db=muster&q=DROP+MEASUREMENT+lamp")).toBe(true);
  await press(page, "Try again");
  await expect(page.getByRole("heading", { name: "Points set aside" })).toBeHidden();
});

test("an unknown device is adopted from the inbox with a click", async ({ page, server }) => {
  // The broker's owner adds an account that Muster knows nothing of.
  const broker = new URL(server.services.MUSTER_BROKER_URL ?? "");
  const at = ["-h", broker.hostname, "-p", broker.port];
  const admin = [...at, "-u", broker.username, "-P", decodeURIComponent(broker.password), "dynsec"];
  for (const change of [
    "createRole legacy",
    "addRoleACL legacy publishClientSend iot/meter/# allow",
    "createClient legacy -p secret",
    "addClientRole legacy legacy",
  ]) {
    execFileSync("mosquitto_ctrl", [...admin, ...change.split(" ")], { stdio: "ignore" });
  }
  const report = (name: string, watts: number) => {
    const message = ["-t", `iot/meter/${name}/data/report`, "-m", JSON.stringify({ properties: { watts } })];
    execFileSync("mosquitto_pub", [...at, "-u", "legacy", "-P", "secret", "-q", "1", ...message]);
  };
  await setUp(page, server);
  await page.setViewportSize(PHONE);
  report("m1", 5);
  report("m2", 6);
  await follow(page, "Open the inbox");
  await press(page.getByRole("row").filter({ hasText: "meter.m2" }), "Dismiss");
  await expect(page.getByText("meter.m2")).toBeHidden();
  await expect(page.getByRole("row").filter({ hasText: "meter.m1" })).toContainText('"watts":5');
  await press(page, "Adopt");
  await expect(page.getByText("Nobody is waiting")).toBeVisible();
  await follow(page, "Open the device");
  report("m1", 7);
  await expect(page.getByRole("group", { name: "watts reading" })).toContainText("7");
});
