import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

export const BINARY = process.env.MUSTER_BINARY ?? "../target/debug/muster";

const TESTBED = `${BINARY}-testbed`;

/** The real binary, on free ports and with a folder of its own. */
export class Server {
  url = "";
  mqttPort = "0";
  setupLink = "";
  readonly #folder = mkdtempSync(join(tmpdir(), "muster-test-"));
  #process?: ChildProcess;
  #key?: string;
  /** The variables that name the stack's services, if it runs on one. */
  services: Record<string, string> = {};

  /** A second start takes the same ports. */
  async start(flags: string[] = [], onStack = false): Promise<void> {
    const http = this.url ? new URL(this.url).port : "0";
    const serve = ["serve", "--data", this.#folder, "--http", http, "--mqtt", this.mqttPort, "--log-level", "warn"];
    const [program, ...before] = onStack ? [TESTBED, BINARY] : [BINARY];
    const env = { ...process.env, MUSTER_MQTT: "0" };
    const child = spawn(program, [...before, ...serve, ...flags], { env, stdio: ["ignore", "pipe", "pipe"] });
    createInterface(child.stderr).on("line", (line) => {
      const [, name, value] = /^ +export (\w+)=(.*)/.exec(line) ?? [];
      if (name && value) this.services[name] = value;
      else if (line.includes("WARN") || line.includes("ERROR") || line.startsWith("muster")) console.error(line);
    });
    this.#process = child;
    const [printed] = (await once(child.stdout, "data")) as [Buffer];
    const find = (pattern: RegExp): string => pattern.exec(printed.toString())?.[1] ?? "";
    this.url = find(/Web app +(\S+)/);
    while (!(await fetch(`${this.url}/readyz`)).ok) await setTimeout(20);
    this.mqttPort = this.services.MUSTER_PUBLIC_MQTT?.split(":")[1] ?? find(/mqtt:\S+:(\d+)/);
    this.setupLink = find(/(\S+token=\S+)/);
  }

  async stop(): Promise<void> {
    if (this.#process?.kill()) await once(this.#process, "exit");
  }

  async remove(): Promise<void> {
    await this.stop();
    rmSync(this.#folder, { recursive: true });
  }

  get<T>(path: string): Promise<T> {
    return this.#call(path, {});
  }

  post<T>(path: string, body: object): Promise<T> {
    return this.#call(path, { method: "POST", body: JSON.stringify(body) });
  }

  async #call<T>(path: string, request: RequestInit): Promise<T> {
    const create = ["key", "create", "--data", this.#folder, "--name", "test", "--role", "admin"];
    this.#key ??= execFileSync(BINARY, create, { encoding: "utf8", env: { ...process.env, ...this.services } }).trim();
    const headers = { authorization: `Bearer ${this.#key}` };
    const response = await fetch(`${this.url}/api/v1${path}`, { ...request, headers });
    if (!response.ok) throw new Error(await response.text());
    return (await response.json()) as T;
  }
}
