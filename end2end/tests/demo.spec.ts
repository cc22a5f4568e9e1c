import { AxeBuilder } from "@axe-core/playwright";
import { type Page, expect } from "@playwright/test";
import { paste } from "../support/device";
import { PHONE, open, press, test } from "../support/fixtures";

const DEVICE = "/devices/thermostat/climate-04";
const TABS = ["shadow", "commands", "events", "connections", "refusals", "ledger", "firmware", "settings"].map((tab) => `${DEVICE}?tab=${tab}`);
const PAGES = ["/", "/controls", "/devices", "/devices/new", `${DEVICE}?range=24h`, ...TABS, "/products"];
const ACCESS_PAGES = ["", "invitations", "keys", "audit", "tenants"].map((tab) => `/access?tab=${tab}`);
const PRODUCT_PAGES = ["/new", "/new?as=file", "/thermostat/model", "/thermostat/model?as=json"].map((path) => `/products${path}`);
const MORE_PAGES = ["/devices/import", "/history-imports/new", "/devices/inbox", "/access?user=1", "/account", "/system", "/login", "/reset", "/nowhere"];
const SERIES = "thermostat.climate-01/temperature,thermostat.climate-02/temperature,plug.plug-01/on";
const CONSOLE_PAGES = ["/devices?product=thermostat", "/groups", "/bulk", "/bulk/new", "/bulk/1", "/explore", `/explore?series=${SERIES}`];
const DASHBOARD_PAGES = ["", "/1", "/2", "/1?mode=edit", "/1?mode=widget&place=0", "/1?mode=share", "/1?mode=wall"].map((path) => `/dashboards${path}`);
const RULE_PAGES = ["", "/10?name=Warm&product=thermostat&if.0.what=property:temperature&if.0.limit=22&hours=on&do.0.what=call&try=on", "/10", "/12"].map((path) => `/rules${path}`);
const ALERT_PAGES = ["", "?state=all", "/1", "/silences", "/channels?type=twilio", "/deliveries", ...RULE_PAGES].map((path) => `/alerts${path}`);
const SIMULATION_PAGES = ["", "/new", "/new?type=household", "/homes", "/homes/story?twin=twin-00042"].map((path) => `/simulations${path}`);
const FIRMWARE_PAGES = ["", "/devices?product=thermostat&version=1.0.0", "/images", "/images/new", "/rollouts", "/rollouts/1", "/rollouts/new?image=1&review=1"].map((path) => `/firmware${path}`);
const BUILDER_PAGES = ["?at=request", "?at=/steps/0/else/1", "?at=%2B/steps/1"].map((query) => `/endpoints/climate${query}`);
const CONSUMER_PAGES = ["", "/upstreams", "/access", "/exports", "/requests", "/docs", "/settings", ...BUILDER_PAGES].map((path) => `/integrations/erp${path}`);
const GATEWAY_PAGES = ["", "/site/gateway-01/report", "/snapshots", "/snapshots/1", "/plan"].map((path) => `/gateways${path}`);

async function expectAccessibleAndFitting(page: Page, path: string): Promise<void> {
  await open(page, path);
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    const axe = new AxeBuilder({ page }).options({ preload: false });
    // Nothing but colour differs in the dark.
    const { violations } = await (colorScheme === "dark" ? axe.withRules("color-contrast") : axe).analyze();
    expect.soft(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)), `${path} in ${colorScheme}`).toEqual([]);
  }
  expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), path).toBe(page.viewportSize()!.width);
}

test.use({ flags: ["--demo"] });

async function enter(page: Page): Promise<void> {
  await open(page, "/");
  await press(page, "Sign in");
  await expect(page.getByRole("link", { name: /Devices online/ })).toContainText(/[89]/);
}

test("the demo's fleet is live, and obeys", async ({ page }) => {
  await enter(page);
  await open(page, "/devices/plug/plug-01");
  await page.getByRole("switch", { name: "Power" }).click();
  await expect(page.getByText("Now off · Confirmed")).toBeVisible();
  await expect(page.getByRole("group", { name: "Load reading" })).toContainText(/\D0 W/);
});

test("the demo's rules fire", async ({ page }) => {
  await enter(page);
  await expect(page.getByRole("row", { name: /Grow lights draw a lot/ })).toContainText("Open");
  await open(page, "/alerts?state=historical");
  await expect(page.getByRole("row", { name: /Historical/ }).first()).toBeVisible();
});

test("the demo's consumer answers anyone, and has a page of docs", async ({ page, server }) => {
  const ask = async (path: string) => (await fetch(`${server.url}/x/erp${path}`)).text();
  expect(await ask("/equipment?area=yard&format=csv")).toContain("yard,tank-01,Rainwater tank,");
  await expect.poll(() => ask("/climate/climate-01?hours=3&format=xml")).toMatch(/<reading><time>[^<]+<\/time><celsius>\d/);
  await page.setViewportSize(PHONE);
  await page.goto("/x/erp/docs");
  await expect(page.getByRole("heading", { name: "GET /climate/{name}" })).toBeVisible();
  expect((await new AxeBuilder({ page }).options({ preload: false }).analyze()).violations).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.width);
});

for (const [name, viewport] of [["a desktop", { width: 1280, height: 800 }], ["a phone", PHONE]] as const) {
  test(`every page is accessible and fits ${name}`, async ({ page, server, expectedErrors }) => {
    test.setTimeout(900_000);
    expectedErrors.push(/404/);
    await server.post("/products/site/devices/gateway-01/reconciliation", {});
    await server.post("/groups", { name: "Greenhouse" });
    await server.post("/views", { name: "Offline", filter: { status: "offline" } });
    await server.post("/bulk", { action: { type: "addToGroup", group: 1 }, filter: { tag: "greenhouse" } });
    await server.post("/channels", { name: "Phones", type: "push" });
    await server.post("/channels/1/test", {});
    await server.post("/silences", { reason: "Repotting", group: 1, until: Date.now() + 3_600_000 });
    await server.post("/simulations/start", { process_id: "homes", process_type: "household", hours: 24 });
    await server.post("/rollouts", { product: "thermostat", version: "1.1.0", plan: { waves: [1], soakSeconds: 0, approval: "manual" } });
    const { login, password } = await server.post<{ login: string; password: string }>("/mappings", { preset: "tasmota" });
    await paste(`mosquitto_pub -p ${server.mqttPort} -u ${login} -P ${password} -q 1 -t stat/plug/RESULT -m '{"POWER": "ON"}'`);
    const link = await server.post<{ token: string }>("/dashboards/1/links", {});
    const invitation = await server.post<{ token: string }>("/invitations", { role: "viewer", note: "Night shift" });
    const linked = [`/shared/${link.token}`, `/join?token=${invitation.token}`];
    await server.post("/consumers/erp/endpoints/climate/trial?keep=true", { parameters: { name: "climate-01" } });
    for (const name of ["climate-01", "nobody"]) await fetch(`${server.url}/x/erp/climate/${name}`);
    await page.setViewportSize(viewport);
    await enter(page);
    for (const path of [...PAGES, ...CONSOLE_PAGES, ...DASHBOARD_PAGES, ...ALERT_PAGES, ...SIMULATION_PAGES, ...FIRMWARE_PAGES, "/mappings", "/mappings/1", "/integrations", ...CONSUMER_PAGES, ...GATEWAY_PAGES, ...PRODUCT_PAGES, ...ACCESS_PAGES, ...MORE_PAGES, ...linked]) {
      await expectAccessibleAndFitting(page, path);
    }
  });
}

test.describe("before there is an admin", () => {
  test.use({ flags: [], viewport: PHONE });

  test("the set-up page is accessible and fits a phone", ({ page, server }) => expectAccessibleAndFitting(page, server.setupLink));
});
