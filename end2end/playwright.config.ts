import { execSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

export default defineConfig<{ onStack: boolean }>({
  testDir: "tests",
  forbidOnly: true,
  workers: 1,
  timeout: 120_000,
  expect: { timeout: 20_000 },
  reporter: "list",
  projects: [
    { name: "embedded", testIgnore: "stack.spec.ts" },
    { name: "stack", testMatch: ["first-run.spec.ts", "gateways.spec.ts", "integrations.spec.ts", "mappings.spec.ts", "stack.spec.ts"], use: { onStack: true } },
  ],
  use: {
    launchOptions: {
      executablePath: process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim(),
    },
    actionTimeout: 20_000,
    screenshot: "only-on-failure",
  },
});
