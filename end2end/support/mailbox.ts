import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

export interface Mail {
  to: string[];
  headers: Record<string, string>;
  text: string;
}

export interface Mailbox {
  /** What makes a server send its mail here. */
  flags: string[];
  next(): Promise<Mail>;
  close(): void;
}

/** A real SMTP server. */
export async function startMailbox(): Promise<Mailbox> {
  const child = spawn("/usr/bin/python3", ["../server/tests/integration/harness/mail_server.py"]);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const line = async (): Promise<string> => (await lines.next()).value as string;
  return {
    flags: ["--smtp-url", `smtp://127.0.0.1:${await line()}`, "--mail-from", "muster@example.org"],
    next: async () => JSON.parse(await line()) as Mail,
    close: () => child.stdin.end(),
  };
}
