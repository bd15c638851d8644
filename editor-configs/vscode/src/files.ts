/** `fs/*`: a file with unsaved changes is read from, and written through, its buffer. */

import * as acp from "@agentclientprotocol/sdk";
import { mkdir, readFile, realpath, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import * as vscode from "vscode";

const INTERNAL_ERROR = -32603;
// Fatal, because text that was decoded wrongly would be written back wrongly.
const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export async function readTextFile(request: acp.ReadTextFileRequest): Promise<acp.ReadTextFileResponse> {
  const { path, line, limit } = request;
  try {
    const text = (await unsavedBuffer(path))?.getText() ?? UTF8.decode(await readFile(path));
    const start = Math.max((line ?? 1) - 1, 0);
    const lines = text.split(/(?<=\n)/).slice(start, limit == null ? undefined : start + limit);
    return { content: lines.join("") };
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") throw acp.RequestError.resourceNotFound(path);
    throw new acp.RequestError(INTERNAL_ERROR, `VS Code could not read ${path}: ${message}`);
  }
}

export async function writeTextFile({ path, content }: acp.WriteTextFileRequest): Promise<void> {
  try {
    const buffer = await unsavedBuffer(path);
    if (buffer) return await replaceAndSave(buffer, content);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content);
  } catch (error) {
    throw new acp.RequestError(
      INTERNAL_ERROR,
      `VS Code could not write ${path}: ${(error as Error).message}`,
    );
  }
}

async function replaceAndSave(buffer: vscode.TextDocument, content: string): Promise<void> {
  const edit = new vscode.WorkspaceEdit();
  edit.replace(buffer.uri, new vscode.Range(0, 0, buffer.lineCount, 0), content);
  if (!(await vscode.workspace.applyEdit(edit))) throw new Error("its buffer changed during the edit");
  if (!(await buffer.save()) && buffer.isDirty) throw new Error("its buffer has the edit, but was not saved");
}

/** A saved buffer is passed over, since it can lag behind a command that has just changed the file. */
async function unsavedBuffer(path: string): Promise<vscode.TextDocument | undefined> {
  const wanted = await resolved(path);
  for (const buffer of vscode.workspace.textDocuments) {
    const { isDirty, uri } = buffer;
    if (isDirty && uri.scheme === "file" && (await resolved(uri.fsPath)) === wanted) return buffer;
  }
  return undefined;
}

function resolved(path: string): Promise<string> {
  return realpath(path).catch(() => vscode.Uri.file(path).fsPath);
}
