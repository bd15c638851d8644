/** The `sayso acp` process, and what to tell the person when it is gone. */

import * as acp from "@agentclientprotocol/sdk";
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { homedir } from "node:os";
import { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { codeBlock, codeSpan } from "./text";

const HANDSHAKE_SECONDS = 60;
const EXIT_GRACE_MS = 5000;
const STDERR_KEPT = 2000;

export interface Launch {
  command: string;
  args: string[];
}

export function launchSettings(): Launch {
  const settings = vscode.workspace.getConfiguration("sayso");
  return { command: settings.get("command") || "sayso", args: settings.get("args") ?? ["acp"] };
}

export class Server {
  readonly agent: acp.ClientContext;
  /** Aborts when the connection closes. */
  readonly closed: AbortSignal;
  /** Once the process has ended: why, and what to do, in Markdown. */
  readonly obituary: Promise<string>;
  private readonly process: ChildProcessWithoutNullStreams;
  private readonly connection: acp.ClientConnection;
  private hello?: Promise<acp.InitializeResponse>;
  private stderr = "";

  constructor(
    readonly launch: Launch,
    client: acp.ClientApp,
    log: vscode.OutputChannel,
  ) {
    log.appendLine(`Starting ${[launch.command, ...launch.args].join(" ")}`);
    // Not in the workspace, whose files could then stand in for a program given by a relative path.
    this.process = spawn(launch.command, launch.args, { cwd: homedir(), windowsHide: true });
    const { stdin, stdout, stderr } = this.process;
    stderr.setEncoding("utf8").on("data", (text: string) => {
      log.append(text);
      this.stderr = (this.stderr + text).slice(-STDERR_KEPT);
    });
    this.connection = client.connect(acp.ndJsonStream(Writable.toWeb(stdin), Readable.toWeb(stdout)));
    this.agent = this.connection.agent;
    this.closed = this.connection.signal;
    this.closed.addEventListener("abort", () => this.end());
    this.obituary = this.awaitEnd().finally(() => this.stop());
  }

  initialize(version: string): Promise<acp.InitializeResponse> {
    return (this.hello ??= this.shakeHands(version));
  }

  stop(): void {
    this.connection.close();
  }

  private async shakeHands(version: string): Promise<acp.InitializeResponse> {
    const timer = setTimeout(() => {
      this.stderr += `\nIt did not answer within ${HANDSHAKE_SECONDS} seconds.`;
      this.stop();
    }, HANDSHAKE_SECONDS * 1000);
    try {
      return await this.agent.request("initialize", {
        protocolVersion: acp.PROTOCOL_VERSION,
        clientInfo: { name: "sayso-vscode", title: "Sayso for VS Code", version },
        clientCapabilities: { fs: { readTextFile: true, writeTextFile: true }, elicitation: { form: {} } },
      });
    } catch (error) {
      this.hello = undefined;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** On end of input Sayso settles its prompts and stops its commands. */
  private end(): void {
    this.process.stdin.destroy();
    setTimeout(() => this.process.kill("SIGKILL"), EXIT_GRACE_MS).unref();
  }

  private async awaitEnd(): Promise<string> {
    const drained = new Promise((resolve) => this.process.once("close", resolve));
    const ending = await new Promise<Error | string>((resolve) => {
      this.process.on("error", resolve);
      this.process.once("exit", (code, signal) => resolve(signal ?? `exit code ${code}`));
    });
    if (ending instanceof Error) {
      const cause = "code" in ending && ending.code === "ENOENT" ? "it was not found" : ending.message;
      return (
        `**Sayso could not start** as ${codeSpan(this.launch.command)}: ${cause}. ` +
        "Install Sayso, then run `sayso install vscode` in a terminal, or give its full path in the setting " +
        "`sayso.command`. Then send your message again."
      );
    }
    // A child that it left behind may hold the pipes open.
    await Promise.race([drained, sleep(500)]);
    const lastWords = this.stderr.trim() && `\n\n${codeBlock(this.stderr.trim())}`;
    return (
      `**Sayso stopped** (${ending}). Nothing that was waiting for your answer will run. ` +
      `Send a message to start it again. If it keeps stopping, run \`sayso doctor\` in a terminal.${lastWords}`
    );
  }
}
