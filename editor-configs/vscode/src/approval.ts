/** `session/request_permission`: the whole action in the chat, and the server's options in a picker. */

import type * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import { Previews } from "./preview";
import { codeBlock, oneLine, rowText } from "./text";
import type { Transcript } from "./transcript";
import { type About, aboutOf, originOf, Waiting } from "./waiting";

// A picker clips a row at about this length.
const FITS_IN_ROW = 70;
const ICONS = { allow_once: "check", allow_always: "check-all", reject_once: "x", reject_always: "x" };

interface Row extends vscode.QuickPickItem {
  optionId?: string;
  withReason?: boolean;
  /** Opens the whole action, which the picker would cover. */
  reveal?: () => void;
}

// Last, because Up on the first row goes round to the end.
const LATER: Row = { label: "$(clock) Decide later", description: "from the status bar" };

export async function askApproval(
  { toolCall, options, _meta }: acp.RequestPermissionRequest,
  withdrawn: AbortSignal,
  transcript?: Transcript,
): Promise<acp.RequestPermissionResponse> {
  const about = aboutOf(_meta, toolCall.title ?? "An unnamed action");
  transcript?.note(`**Approval needed.** ${about.reason ?? ""}`);
  transcript?.note(codeBlock(about.detail, about.syntax));
  transcript?.progress("Waiting for your answer. Without one, nothing runs.");
  const diffs = (toolCall.content ?? []).filter((part) => part.type === "diff");
  const previews = new Previews();
  const reveal = () => (diffs.length ? previews.showDiffs(diffs) : previews.showText(about));
  const waiting = new Waiting(about, withdrawn);
  try {
    if (diffs.length) reveal();
    const rows = [actionRow(about, reveal), ...options.flatMap(optionRows), LATER];
    const row = await pickOption(waiting, rows, originOf(about));
    const reason = row?.withReason ? await askReason(waiting) : undefined;
    if (withdrawn.aborted) transcript?.unsent([waiting.typed]);
    if (!row?.optionId || withdrawn.aborted) return { outcome: { outcome: "cancelled" } };
    return { outcome: { outcome: "selected", optionId: row.optionId }, _meta: { sayso: { reason } } };
  } finally {
    waiting.dispose();
    await previews.close();
  }
}

function actionRow({ title, detail, reason = "", risk }: About, reveal: () => void): Row {
  const label = `$(${risk === "dangerous" ? "warning" : "eye"}) ${rowText(title)}`;
  if (title.includes(detail) && title.length <= FITS_IN_ROW) return { label, detail: rowText(reason) };
  return { label, detail: rowText(`Press Enter to see all of it. ${reason}`), reveal };
}

function optionRows({ optionId, name, kind }: acp.PermissionOption): Row[] {
  const row = { optionId, label: `$(${ICONS[kind]}) ${rowText(name)}` };
  const withReason = { optionId, label: `$(comment) ${rowText(name)}, and say why…`, withReason: true };
  return kind === "reject_once" ? [row, withReason] : [row];
}

function pickOption(waiting: Waiting, rows: Row[], origin: string): Promise<Row | undefined> {
  return waiting.pick<Row, Row>(
    "approve this?",
    (picker) => {
      picker.placeholder = oneLine(origin) || "Choose with the mouse or the arrow keys";
      picker.items = rows;
      picker.onDidChangeActive(([row]) => row === LATER && waiting.disarm());
      // Typing would filter the rows, and so move an Allow under the next Enter.
      picker.onDidChangeValue((typed) => {
        if (!typed) return;
        waiting.disarm();
        picker.value = "";
        picker.items = rows;
      });
    },
    (picker) => {
      const [row] = picker.selectedItems;
      if (row === LATER || row?.reveal) picker.hide();
      row?.reveal?.();
      return row?.optionId ? row : undefined;
    },
  );
}

function askReason(waiting: Waiting): Promise<string | undefined> {
  return waiting.pick(
    "why not?",
    (picker) => (picker.placeholder = "Tell the agent what to do instead, then press Enter"),
    (picker) => picker.value,
  );
}
