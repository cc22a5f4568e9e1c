import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { BINARY } from "./server";

const GATEWAY = `${BINARY}-gateway`;

export interface Identity {
  generation: string;
  seq: number;
}

/** The real `muster-gateway`, with a folder of its own. */
export class Gateway {
  readonly #folder = mkdtempSync(join(tmpdir(), "muster-gateway-test-"));
  readonly #file = join(this.#folder, "gateway.toml");
  #process?: ChildProcess;

  /** Throws if the settings are refused. */
  check(settings: string): string {
    writeFileSync(this.#file, settings);
    return execFileSync(GATEWAY, ["check", "--config", this.#file], { encoding: "utf8" });
  }

  /** Starts it anew, and gives it readings on standard input. */
  async run(settings: string, readings: object[] = []): Promise<Identity[]> {
    await this.#stop();
    this.check(settings);
    const child = spawn(GATEWAY, ["run", "--config", this.#file], { stdio: ["pipe", "pipe", "ignore"] });
    this.#process = child;
    if (readings.length === 0) return [];
    child.stdin.write(`${JSON.stringify({ records: readings })}\n`);
    const [answer] = (await once(createInterface(child.stdout), "line")) as [string];
    return (JSON.parse(answer) as { accepted: Identity[] }).accepted;
  }

  async remove(): Promise<void> {
    await this.#stop();
    rmSync(this.#folder, { recursive: true });
  }

  async #stop(): Promise<void> {
    if (this.#process?.kill()) await once(this.#process, "exit");
  }
}
