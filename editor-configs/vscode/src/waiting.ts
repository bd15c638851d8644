/**
 * A prompt on screen: a picker and a status bar item, which count down and go away together.
 *
 * A picker takes the keyboard, so keys meant for something else must not answer it. It stays shut while
 * the person is editing, opens on a row that answers nothing, and takes no answer until the keys pause.
 */

import * as vscode from "vscode";

const EDITING_PAUSE_MS = 2000;
const ARMING_MS = 700;
// A click or a key that was meant for a picker may come this long after it was taken away.
const VACANT_MS = 3000;

/** `_meta.sayso` of a permission request or a form. */
export interface About {
  title: string;
  detail: string;
  syntax?: string;
  reason?: string;
  risk?: string;
  cwd?: string;
  agent?: string;
  task?: string;
  /** Seconds since the Unix epoch. */
  expiresAt?: number;
}

export function aboutOf(meta: Record<string, unknown> | null | undefined, fallback: string): About {
  return { title: fallback, detail: fallback, ...(meta?.sayso as Partial<About> | undefined) };
}

/** Who asks, where and for what, which tells apart two prompts for the same action. */
export function originOf({ agent, cwd, task }: About): string {
  return [agent, cwd, task].filter(Boolean).join(" · ");
}

let lastEditAt = 0;

export function watchTyping(): vscode.Disposable {
  return vscode.window.onDidChangeTextEditorSelection(({ kind }) => {
    if (kind === vscode.TextEditorSelectionChangeKind.Keyboard) lastEditAt = Date.now();
  });
}

export class Waiting {
  private static readonly all = new Map<number, Waiting>();
  private static count = 0;
  private static vacantUntil = 0;
  private readonly id = ++Waiting.count;
  private readonly status = vscode.window.createStatusBarItem(vscode.StatusBarAlignment.Right, 1000);
  private readonly clock = setInterval(() => this.tick(), 250);
  private picker?: vscode.QuickPick<vscode.QuickPickItem>;
  private heading = "";
  private state: "due" | "open" | "put aside" = "due";
  private armedAt = 0;

  constructor(
    private readonly about: About,
    private readonly withdrawn: AbortSignal,
  ) {
    Waiting.all.set(this.id, this);
    this.status.name = "Sayso";
    this.status.tooltip = `${about.title}\n${originOf(about)}`.trim();
    this.status.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
    this.status.command = { command: "sayso.answer", title: "Answer", arguments: [this.id] };
  }

  /** Bring back a prompt that was put aside: the given one, or else the oldest. */
  static reopen(id?: unknown): void {
    const waiting = typeof id === "number" ? Waiting.all.get(id) : Waiting.all.values().next().value;
    if (waiting) waiting.open();
    else vscode.window.setStatusBarMessage("Sayso: nothing is waiting for you", 5000);
  }

  /**
   * Show a picker until `read` makes an answer of what was accepted. `fill` sets the picker up.
   * Gives undefined if the prompt is withdrawn first.
   */
  async pick<Row extends vscode.QuickPickItem, Answer>(
    heading: string,
    fill: (picker: vscode.QuickPick<Row>) => void,
    read: (picker: vscode.QuickPick<Row>) => Answer | undefined,
  ): Promise<Answer | undefined> {
    if (this.withdrawn.aborted) return undefined;
    const picker = vscode.window.createQuickPick<Row>();
    picker.ignoreFocusOut = true;
    fill(picker);
    const earlier = this.picker;
    [this.picker, this.heading] = [picker, heading];
    picker.onDidHide(() => {
      if (this.picker === picker) this.state = "put aside";
    });
    for (const onKey of [picker.onDidChangeValue, picker.onDidChangeActive]) {
      onKey(() => !this.isArmed && this.disarm());
    }
    if (earlier) this.open();
    earlier?.dispose();
    this.tick();
    return new Promise((resolve) => {
      this.withdrawn.addEventListener("abort", () => resolve(undefined));
      picker.onDidAccept(() => {
        const answer = read(picker);
        if (!this.isArmed) this.disarm();
        else if (answer !== undefined) resolve(answer);
      });
    });
  }

  /** The text that is in its picker now. */
  get typed(): string {
    return this.picker?.value.trim() ?? "";
  }

  /** Take no answer for a moment. */
  disarm(): void {
    this.armedAt = performance.now() + ARMING_MS;
  }

  dispose(): void {
    if (this.withdrawn.aborted && this.state === "open") Waiting.vacantUntil = Date.now() + VACANT_MS;
    Waiting.all.delete(this.id);
    clearInterval(this.clock);
    this.status.dispose();
    this.picker?.dispose();
  }

  private get isArmed(): boolean {
    return performance.now() >= this.armedAt;
  }

  private open(): void {
    if (!this.picker) return;
    this.state = "open";
    this.disarm();
    this.picker.items = [...this.picker.items]; // Back to the first row.
    this.picker.show();
  }

  private tick(): void {
    if (!this.picker) return;
    const { expiresAt } = this.about;
    const left = expiresAt ? ` · expires in ${clockTime(expiresAt - Date.now() / 1000)}` : "";
    const title = `Sayso: ${this.heading}${left}`;
    if (this.picker.title !== title) {
      this.picker.title = title;
      this.status.text = `$(shield) Sayso is waiting${left}`;
      this.status.show();
    }
    const anotherIsOpen = [...Waiting.all.values()].some(({ state }) => state === "open");
    const mayOpenAt = Math.max(lastEditAt + EDITING_PAUSE_MS, Waiting.vacantUntil);
    if (this.state === "due" && !anotherIsOpen && Date.now() > mayOpenAt) this.open();
  }
}

/** 4:05, or 1:00:00. */
function clockTime(seconds: number): string {
  const whole = Math.max(0, Math.ceil(seconds));
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const padded = (part: number) => String(part).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}`;
}
