import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { type Server, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { type Page, expect } from "@playwright/test";
import { PHONE, fill, follow, hydrated, open, press, setUp, test } from "../support/fixtures";

const SOAP_CLIENT = resolve("../server/tests/integration/integrations/soap_client.py");
const folder = mkdtempSync(join(tmpdir(), "muster-exports-"));
const running: Server[] = [];

test.use({ flags: ["--allow-networks", "127.0.0.1", "--export-folder", folder] });
test.afterAll(() => {
  for (const server of running) server.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

/** Answers the paths that it knows, and any other with 404. */
async function upstream(type: string, answers: Record<string, string>): Promise<{ url: string; calls: string[] }> {
  const calls: string[] = [];
  const server = createServer(({ url = "" }, response) => {
    calls.push(url);
    response.writeHead(url in answers ? 200 : 404, { "content-type": type }).end(answers[url]);
  });
  running.push(server.listen(0, "127.0.0.1"));
  await once(server, "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, calls };
}

async function run(program: string, ...parts: string[]): Promise<string> {
  return (await promisify(execFile)(program, parts, { cwd: folder, env: { ...process.env, NO_PROXY: "*" } })).stdout;
}

async function addConsumer(page: Page): Promise<void> {
  await fill(page, { Name: "ERP" });
  await press(page, "Add consumer");
  await expect(page.getByText("No endpoints yet")).toBeVisible();
}

/** Adds a step at the end, and leaves it open. */
async function addStep(page: Page, type: string, name: string, settings: Record<string, string>): Promise<void> {
  await page.getByRole("button", { name: "Add a step here" }).last().click();
  await press(page, type);
  await fill(page, { "Name of its result": name, ...settings });
}

async function done(page: Page): Promise<void> {
  await press(page, "Done");
  await expect(page.getByRole("button", { name: "Done" })).toHaveCount(0);
}

test("an endpoint over three upstreams and a device is built in the browser, and old clients call it", async ({ page, server, expectedErrors }) => {
  test.setTimeout(300_000);
  expectedErrors.push(/400/);
  const lots = [["L1", 7, 40], ["L2", 8, 2.5], ["L3", 7, 12]].map(([id, material, kg]) => ({ id, material, kg }));
  const services = {
    sites: await upstream("application/json", { "/warehouses?name=North%20%26%20East": '[{"id": 12, "name": "North & East", "sensor": "cold-1"}]' }),
    stock: await upstream("application/json", { "/warehouses/12/lots": JSON.stringify(lots) }),
    materials: await upstream("text/xml", { "/7": "<m><name>Flour</name></m>", "/8": "<m><name>Yeast, dry</name></m>" }),
  };
  await server.post("/products", { key: "sensor", properties: { temperature: { type: "float" } } });
  await server.post("/products/sensor/devices", { name: "cold-1" });
  await server.post("/products/sensor/devices/cold-1/reports", { properties: { temperature: 4.5 } });
  await setUp(page, server);
  await follow(page, "Integrations");
  await addConsumer(page);
  await follow(page, "Upstreams");
  for (const [name, { url }] of Object.entries(services)) {
    await fill(page, { URL: url, Name: name });
    await press(page, "Add upstream");
    await expect(page.getByRole("row", { name: new RegExp(name) })).toBeVisible();
  }
  await follow(page.getByRole("main"), "Access");
  await fill(page, { "Key name": "planning" });
  await press(page, "Make key");
  const key = /mx_\w+/.exec(await page.getByText("Copy the key now").innerText())![0];

  await follow(page, "Endpoints");
  await fill(page, { Name: "warehouseLots" });
  await press(page, "Add endpoint");
  await fill(page, { Path: "/warehouses/{name}/lots" });
  await addStep(page, "Call an upstream", "warehouse", { "Path and query": "/warehouses?name={$params.name}" });
  await done(page);
  await addStep(page, "Call an upstream", "lots", { "Path and query": "/warehouses/{$warehouse[0].id}/lots" });
  await page.getByLabel("Upstream", { exact: true }).selectOption("stock");
  await done(page);
  await addStep(page, "Call an upstream", "described", { "Path and query": "/{$item.material}" });
  await page.getByLabel("Upstream", { exact: true }).selectOption("materials");
  await page.getByText("Repeat, or allow for what is missing").click();
  await fill(page, { "For each item of": "$lots", "Into the field": "material" });
  await done(page);
  await addStep(page, "Shadow", "sensor", { Device: "sensor.{$warehouse[0].sensor}" });
  await done(page);
  const program = "{warehouse: $warehouse[0].name, celsius: .reported.temperature,\n lots: ($described | map({id, material: .material.name, kg}))}";
  await addStep(page, "Reshape", "answer", { Program: program.replace("$described", "$lost"), name: "North & East" });
  await press(page, "Run trial");
  await expect(page.getByText('there is no variable "$lost"')).toBeVisible();
  await expect(page.getByRole("region", { name: "answer", exact: true })).toBeVisible();
  await fill(page, { Program: program });
  await press(page, "Run trial");
  await expect(page.getByRole("group", { name: "Trial answer" })).toContainText('"material": "Yeast, dry"');
  const described = page.getByRole("region", { name: "described" });
  await expect(described).toContainText(/\d ms.*2 look-ups for 3 items/);
  await described.getByText("Output").click();
  await expect(described.getByText('"name": "Flour"')).toBeVisible();
  await press(page, "Publish");
  await expect(page.getByText("Version 1 is live")).toBeVisible();

  const base = `${server.url}/x/erp`;
  const ask = async (accept: string, name = "North & East") =>
    (await fetch(`${base}/warehouses/${encodeURIComponent(name)}/lots`, { headers: { accept, "x-api-key": key } })).text();
  const expected = { warehouse: "North & East", celsius: 4.5, lots: lots.map((lot) => ({ ...lot, material: lot.material === 7 ? "Flour" : "Yeast, dry" })) };
  services.materials.calls.length = 0;
  expect(JSON.parse(await ask("application/json"))).toEqual(expected);
  expect(services.materials.calls.sort()).toEqual(["/7", "/8"]);
  expect(await ask("application/xml")).toContain("<warehouse>North &amp; East</warehouse><celsius>4.5</celsius><lots><item><id>L1</id><material>Flour</material>");
  const csv = 'warehouse,celsius,lots.id,lots.material,lots.kg\r\nNorth & East,4.5,L1,Flour,40\r\nNorth & East,4.5,L2,"Yeast, dry",2.5\r\nNorth & East,4.5,L3,Flour,12\r\n';
  expect(await ask("text/csv")).toBe(csv);

  const calls = ["Soap11", "Soap12"].map((port) => [port, "warehouseLots", { name: "North & East" }]);
  expect(JSON.parse(await run("python3", SOAP_CLIENT, `${base}/soap?wsdl`, key, JSON.stringify(calls)))).toEqual([expected, expected]);
  await follow(page, "erp");
  await follow(page, "Docs");
  await expect(page.getByRole("row", { name: /lots\[\]\.material/ })).toContainText("text");
  const saving = page.waitForEvent("download");
  await follow(page, `${base}/openapi.json`);
  await (await saving).saveAs(join(folder, "openapi.json"));
  await run("openapi-spec-validator", "openapi.json");
  const checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
  await run("schemathesis", "run", "openapi.json", "--url", base, "--header", `X-API-Key: ${key}`, "--checks", checks, "--seed", "1", "--suppress-health-check", "all");

  await ask("*/*", "South");
  await follow(page, "Requests");
  const failed = page.getByRole("row", { name: /South/ });
  await expect(failed).toContainText(/In the step warehouse: the upstream sites answered 404.*key planning\s*127\.0\.0\.1/);
  await follow(failed, "warehouse");
  await expect(page.getByLabel("Path and query")).toHaveValue("/warehouses?name={$params.name}");

  await follow(page, "erp");
  await follow(page, "Exports");
  await fill(page, { Parameters: "name=North & East", "File name": "lots.csv" });
  await press(page, "Add export");
  await press(page, "Run now");
  await expect(page.getByRole("row", { name: /erp\/lots\.csv/ })).toContainText(/Written\s*3 rows/);
  expect(readFileSync(join(folder, "erp/lots.csv"), "utf8")).toBe(csv);
});

test("on a phone, a template is changed, published, rolled back and copied through a file", async ({ page, server, expectedErrors }) => {
  expectedErrors.push(/400/);
  await page.setViewportSize(PHONE);
  await server.post("/products", { key: "sensor" });
  await setUp(page, server);
  await open(page, "/integrations");
  await addConsumer(page);
  await follow(page.getByRole("main"), "Access");
  await page.getByLabel("Authentication").selectOption("none");
  await press(page, "Save access");
  await expect(page.getByText("Saved.")).toBeVisible();
  await follow(page, "Settings");
  await page.getByLabel("May write").check();
  await press(page, "Save settings");
  await expect(page.getByText("Saved.")).toBeVisible();
  await follow(page, "Endpoints");
  await page.getByLabel("Start from").selectOption("Create devices from a list");
  await press(page, "Add endpoint");
  await press(page, "Publish");
  await expect(page.getByText("Version 1 is live")).toBeVisible();

  await page.getByRole("button", { name: /Validate a body/ }).click();
  await page.getByRole("group", { name: "label" }).getByLabel("Required").check();
  await press(page.getByRole("group", { name: "tags" }), "Remove");
  await expect(page.getByRole("group", { name: "tags" })).toHaveCount(0);
  await page.getByRole("button", { name: "Add a step here" }).nth(1).click();
  await press(page, "Branch");
  await fill(page, { If: "length > 1" });
  await press(page.getByRole("group", { name: "Yes, in choice" }), "Add a step here");
  await press(page, "Stop");
  await fill(page, { Status: "lots", Message: "One at a time" });
  await press(page, "Publish");
  await expect(page.getByText('Status is "lots"')).toBeVisible();
  await fill(page, { Status: "409" });
  await press(page, "Publish");
  await expect(page.getByText("Version 2 is live")).toBeVisible();
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.width);
  const post = async (body: string) => (await fetch(`${server.url}/x/erp/devices/sensor`, { method: "POST", headers: { "content-type": "text/csv" }, body })).status;
  expect([await post("name\na"), await post("name,label\na,A\nb,B"), await post("name,label\na,A")]).toEqual([400, 409, 201]);
  await press(page, "Roll back to this");
  await expect(page.getByText("Version 1 is live")).toBeVisible();
  expect(await post("name\nb\nc")).toBe(201);

  await open(page, "/integrations/erp/settings");
  const saving = page.waitForEvent("download");
  await follow(page, "Export as a file");
  const file = await (await saving).path();
  await open(page, "/integrations");
  await page.getByLabel("File").setInputFiles({ name: "notes.json", mimeType: "application/json", buffer: Buffer.from("{}") });
  await press(page, "Import");
  await expect(page.getByRole("alert")).toContainText("not one that a consumer was exported to");
  await page.getByLabel("File").setInputFiles(file);
  await fill(page, { "Import as": "copy" });
  await press(page, "Import");
  await expect(page.getByRole("row", { name: /createDevices/ })).toContainText("Draft");
  await hydrated(page);
  await follow(page, "createDevices");
  await expect(page.getByRole("region", { name: "refusal" })).toContainText("409 · One at a time");
});

test("what is typed outlives a conflict, a stale tab publishes nothing, and the docs follow the steps", async ({ page, server, context, expectedErrors }) => {
  expectedErrors.push(/409/);
  await setUp(page, server);
  await server.post("/consumers", { name: "erp", authentication: { mode: "none" } });
  await open(page, "/integrations/erp");
  await fill(page, { Name: "one" });
  await press(page, "Add endpoint");
  await addStep(page, "Reshape", "first", { Program: "1" });
  await done(page);
  await addStep(page, "Reshape", "second", { Program: "{old: $first}" });
  await press(page, "Run trial");
  await expect(page.getByRole("group", { name: "Trial answer" })).toContainText("old");

  const other = await context.newPage();
  await open(other, "/integrations/erp/endpoints/one?step=first");
  await fill(other, { "Name of its result": "start" });
  await done(other);
  await expect(other.getByRole("region", { name: "second" })).toContainText("{old: $start}");

  await fill(page, { Program: "{fresh: $start}" });
  await press(page, "Publish");
  await expect(page.getByText("changed elsewhere")).toBeVisible();
  await expect(page.getByRole("region", { name: "start" })).toBeVisible();
  await expect(page.getByLabel("Program", { exact: true })).toHaveValue("{fresh: $start}");
  await press(page, "Publish");
  await expect(page.getByText("Version 1 is live")).toBeVisible();
  expect(await (await fetch(`${server.url}/x/erp/one?format=csv`)).text()).toBe("fresh\r\n1\r\n");
  await press(other, "Publish");
  await expect(other.getByText("changed elsewhere")).toBeVisible();

  for (const tab of [page, other]) await open(tab, "/integrations/erp/settings");
  await other.getByLabel("Disabled").check();
  await press(other, "Save settings");
  await expect(other.getByText("Saved.")).toBeVisible();
  await fill(page, { Description: "Planning" });
  await press(page, "Save settings");
  await expect(page.getByText("changed elsewhere")).toBeVisible();
  await expect(page.getByLabel("Disabled")).toBeChecked();
  await expect(page.getByLabel("Description")).toHaveValue("Planning");
});
