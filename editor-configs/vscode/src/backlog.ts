/**
 * What a session does between the chat's own turns, as after a message from a phone.
 *
 * An extension can write to a chat only while it answers a message. So this is shown as it happens in an
 * output channel, and is put into the chat before the next reply.
 */

import * as vscode from "vscode";
import { type Sink, Transcript } from "./transcript";

// The channel keeps everything. The chat gets the end.
const PARTS_KEPT = 2000;
const WATCH = "Watch";
const STOP = "Stop";

export class Backlog implements Sink {
  readonly transcript = new Transcript(this);
  private parts: (string | vscode.MarkdownString)[] = [];

  constructor(private readonly channel: vscode.OutputChannel) {}

  markdown(part: string | vscode.MarkdownString): void {
    this.channel.append(typeof part === "string" ? part : `\n\n${part.value}\n\n`);
    const last = this.parts.at(-1);
    if (typeof part === "string" && typeof last === "string") this.parts[this.parts.length - 1] = last + part;
    else if (this.parts.push(part) > PARTS_KEPT) this.parts.shift();
  }

  progress(): void {}

  /** Say that a turn has started. The message is left out, as a notification would follow its links. */
  async announce(stop: () => void): Promise<void> {
    const news = "Sayso is working on a message that was sent from elsewhere.";
    const picked = await vscode.window.showInformationMessage(news, WATCH, STOP);
    if (picked === WATCH) this.channel.show(true);
    if (picked === STOP) stop();
  }

  /** Move what has gathered into a reply. */
  moveTo(transcript: Transcript): void {
    if (!this.parts.length) return;
    transcript.note("**Since your last message here:**");
    for (const part of this.parts) transcript.note(typeof part === "string" ? part : part.value);
    transcript.note("---");
    this.parts = [];
  }
}
