import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import type { Server } from "./server";

const run = promisify(execFile);

export interface Credentials {
  username: string;
  password: string;
}

export interface Command {
  id: string;
  desired?: Record<string, unknown>;
  method?: string;
}

export interface Listener {
  next(): Promise<Command>;
  close(): Promise<void>;
}

/** Runs a line as someone who pasted it would. */
export async function paste(line: string): Promise<void> {
  await run("sh", ["-c", line]);
}

/** A device made of `mosquitto_pub` and `mosquitto_sub`. */
export class Device {
  readonly #login: string[];
  readonly #prefix: string;

  constructor(server: Server, { username, password }: Credentials) {
    this.#login = ["-h", "127.0.0.1", "-p", server.mqttPort, "-u", username, "-P", password, "-q", "1"];
    this.#prefix = `iot/${username.replace(".", "/")}`;
  }

  async publish(suffix: string, payload: object | string): Promise<void> {
    const text = typeof payload === "string" ? payload : JSON.stringify(payload);
    await run("mosquitto_pub", [...this.#login, "-t", `${this.#prefix}/${suffix}`, "-m", text]);
  }

  async report(properties: object | undefined): Promise<void> {
    await this.publish("data/report", { properties });
  }

  /** Comes online and takes commands. It ends by itself if a failing test leaves it behind. */
  listen(): Listener {
    const child = spawn("mosquitto_sub", [...this.#login, "-t", `${this.#prefix}/cmd/set`, "-W", "120"]);
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    return {
      next: async () => JSON.parse((await lines.next()).value as string) as Command,
      close: async () => {
        if (child.kill()) await once(child, "exit");
      },
    };
  }
}
