/** `elicitation/create`: one picker a question, all under the form's one deadline. */

import type * as acp from "@agentclientprotocol/sdk";
import type * as vscode from "vscode";
import { type Question, questionsOf, type Value } from "./questions";
import { literal, oneLine, rowText } from "./text";
import type { Transcript } from "./transcript";
import { aboutOf, Waiting } from "./waiting";

type Content = Record<string, Value | string[]>;

interface Row extends vscode.QuickPickItem {
  value?: Value;
}

const SKIP: Row = { label: "$(debug-step-over) Skip", alwaysShow: true };

export async function askForm(
  request: acp.CreateElicitationRequest,
  withdrawn: AbortSignal,
  transcript?: Transcript,
): Promise<acp.CreateElicitationResponse> {
  if (request.mode !== "form") return { action: "decline" };
  const questions = questionsOf(request.requestedSchema as acp.ElicitationSchema);
  const waiting = new Waiting(aboutOf(request._meta, request.message), withdrawn);
  const content: Content = {};
  if (!request.message.startsWith(questions[0]?.text ?? "")) transcript?.note(literal(request.message));
  try {
    for (const [index, question] of questions.entries()) {
      transcript?.note(inChat(question));
      transcript?.progress("Waiting for your answer.");
      const heading = questions.length > 1 ? `question ${index + 1} of ${questions.length}` : "a question";
      const answer = await ask(waiting, heading, question);
      if (!answer) {
        transcript?.unsent([...Object.values(content).map(String), waiting.typed]);
        return { action: "cancel" };
      }
      if (question.required && isEmpty(answer)) return { action: "decline" };
      Object.assign(content, answer);
    }
    return isEmpty(content) ? { action: "decline" } : { action: "accept", content };
  } finally {
    waiting.dispose();
  }
}

/** The fields that the answer fills: none if the question is skipped. */
function ask(waiting: Waiting, heading: string, question: Question): Promise<Content | undefined> {
  const { name, several, typing } = question;
  const choices = question.choices.map(({ label, value }) => ({
    label: rowText(label),
    value,
    alwaysShow: true,
  }));
  const parsed = (text: string) => (text.trim() ? typing?.parse(text.trim()) : undefined);
  const rows = (typed: string): Row[] => {
    // The first row is never a choice, so that Enter alone answers nothing.
    const label = parsed(typed) === undefined ? `$(edit) ${typing?.hint ?? "Choose one"}` : rowText(typed);
    return [...(several ? [] : [{ label, alwaysShow: true }]), ...choices, SKIP];
  };
  return waiting.pick<Row, Content>(
    heading,
    (picker) => {
      picker.placeholder = oneLine(question.text) + (several && typing ? " (tick any, or type)" : "");
      picker.canSelectMany = several;
      picker.items = rows("");
      if (!several) picker.onDidChangeValue((typed) => (picker.items = rows(typed)));
    },
    ({ selectedItems, value: typed }) => {
      const picks = selectedItems.flatMap(({ value }) => value ?? []);
      if (selectedItems.includes(SKIP) && !picks.length) return {};
      const content: Content = picks[0] === undefined ? {} : { [name]: several ? picks.map(String) : picks[0] };
      const words = parsed(typed);
      // Part of a picked choice was typed to find it. Anything else is a note to go with it.
      const sought = typed.trim().toLowerCase();
      const isSearch = selectedItems.some((row) => "value" in row && row.label.toLowerCase().includes(sought));
      if (typing && words !== undefined && !isSearch) content[typing.name] = words;
      return isEmpty(content) ? undefined : content;
    },
  );
}

/** The question in full, since a picker clips it. */
function inChat({ text, choices }: Question): string {
  return [`**Question.** ${literal(text)}`, "", ...choices.map(({ label }) => `- ${literal(label)}`)].join(
    "\n",
  );
}

function isEmpty(content: Content): boolean {
  return Object.keys(content).length === 0;
}
