import { type Locator, type Page, test as base, expect } from "@playwright/test";
import { type Credentials, Device } from "./device";
import { Server } from "./server";

export const PASSWORD = "a long password";
export const PHONE = { width: 390, height: 844 };

interface Fixtures {
  flags: string[];
  /** Whether the server runs on Mosquitto, PostgreSQL, Redis and InfluxDB. */
  onStack: boolean;
  server: Server;
  /** Console errors that the test brings about on purpose. Any other fails it. */
  expectedErrors: RegExp[];
}

export const test = base.extend<Fixtures>({
  onStack: [false, { option: true }],
  flags: [[], { option: true }],
  server: async ({ flags, onStack }, use) => {
    const server = new Server();
    await server.start(flags, onStack);
    await use(server);
    await server.remove();
  },
  baseURL: ({ server }, use) => use(server.url),
  expectedErrors: [
    async ({ page }, use) => {
      const expected: RegExp[] = [];
      const errors: string[] = [];
      page.on("pageerror", (error) => errors.push(error.message));
      page.on("console", (message) => {
        if (message.type() === "error") errors.push(message.text());
      });
      await use(expected);
      expect(errors.filter((error) => !expected.some((pattern) => pattern.test(error)))).toEqual([]);
    },
    { auto: true },
  ],
});

export async function hydrated(page: Page): Promise<void> {
  await expect(page.locator("html[data-hydrated]")).toBeAttached();
}

export async function open(page: Page, url: string): Promise<void> {
  await page.goto(url);
  await hydrated(page);
}

export async function press(scope: Page | Locator, name: string): Promise<void> {
  await scope.getByRole("button", { name, exact: true }).click();
}

export async function follow(scope: Page | Locator, name: string): Promise<void> {
  await scope.getByRole("link", { name, exact: true }).click();
}

export async function fill(scope: Page | Locator, fields: Record<string, string>): Promise<void> {
  for (const [label, value] of Object.entries(fields)) await scope.getByLabel(label, { exact: true }).fill(value);
}

export async function shown(page: Page, label: string): Promise<string> {
  return page.getByRole("group", { name: label, exact: true }).locator("code").innerText();
}

export async function setUp(page: Page, server: Server): Promise<void> {
  await open(page, server.setupLink);
  await fill(page, { Username: "admin", Password: PASSWORD });
  await press(page, "Create admin");
  await expect(page.getByRole("heading", { name: "Overview" })).toBeVisible();
  await hydrated(page);
}

/** The product `lamp` and its device `d1`, made through the API. */
export async function addLamp(server: Server, settings: object = {}): Promise<Device> {
  const properties = { on: { type: "bool", writable: true }, level: { type: "int", min: 0, max: 100, writable: true } };
  await server.post("/products", { key: "lamp", name: "Lamp", properties, ...settings });
  return new Device(server, await server.post<Credentials>("/products/lamp/devices", { name: "d1" }));
}
