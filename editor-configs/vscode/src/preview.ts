/** Read-only tabs that show what is being asked about, for as long as it is. */

import type * as acp from "@agentclientprotocol/sdk";
import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import * as vscode from "vscode";
import type { About } from "./waiting";

const SCHEME = "sayso-preview";
const SUFFIXES: Record<string, string> = { bash: "sh", diff: "diff", json: "json" };
const KEEP_FOCUS = { preserveFocus: true, preview: false };
const texts = new Map<string, string>();

export function providePreviews(): vscode.Disposable {
  return vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    provideTextDocumentContent: (uri) => texts.get(uri.toString()),
  });
}

export class Previews {
  private readonly id = randomUUID();
  private readonly uris = new Set<string>();
  private readonly opening: Thenable<unknown>[] = [];

  showDiffs(diffs: acp.Diff[]): void {
    for (const [index, { path, oldText, newText }] of diffs.entries()) {
      const name = basename(path);
      const before = this.hold(`${index}/before/${name}`, oldText ?? "");
      const after = this.hold(`${index}/after/${name}`, newText);
      this.open("vscode.diff", before, after, `${name} (proposed)`);
    }
  }

  showText({ detail, syntax = "" }: About): void {
    this.open("vscode.open", this.hold(`Proposed action.${SUFFIXES[syntax] ?? "txt"}`, detail));
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.opening);
    const ours = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(({ input }) => {
        if (input instanceof vscode.TabInputTextDiff) return this.uris.has(input.modified.toString());
        return input instanceof vscode.TabInputText && this.uris.has(input.uri.toString());
      });
    await Promise.allSettled(ours.map((tab) => vscode.window.tabGroups.close(tab, true)));
    for (const uri of this.uris) texts.delete(uri);
  }

  private hold(path: string, text: string): vscode.Uri {
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${path}`, query: this.id });
    texts.set(uri.toString(), text);
    this.uris.add(uri.toString());
    return uri;
  }

  private open(command: string, ...what: unknown[]): void {
    this.opening.push(vscode.commands.executeCommand(command, ...what, KEEP_FOCUS));
  }
}
