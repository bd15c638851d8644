/** A form's schema as questions that a picker can ask. A wrapped agent's forms arrive as it wrote them. */

import type * as acp from "@agentclientprotocol/sdk";

export type Value = string | number | boolean;

interface Options {
  enum?: string[] | null;
  oneOf?: acp.EnumOption[] | null;
  anyOf?: acp.EnumOption[] | null;
}

interface Field extends Options {
  type: string;
  title?: string | null;
  description?: string | null;
  items?: Options;
  minimum?: number | null;
  maximum?: number | null;
}

export interface Question {
  name: string;
  text: string;
  choices: { label: string; value: Value }[];
  several: boolean;
  required: boolean;
  /** If it takes typed text: the field for it, a hint, and its value unless the text does not fit. */
  typing?: { name: string; hint: string; parse(text: string): Value | undefined };
}

// Sayso's own forms have a field `NAME_other` for own words beside the choices in `NAME`.
const OTHER = "_other";

export function questionsOf(schema: acp.ElicitationSchema): Question[] {
  const fields = new Map(Object.entries((schema.properties ?? {}) as Record<string, Field>));
  const questions: Question[] = [];
  for (const [name, field] of fields) {
    const choices = choicesOf(field);
    const question: Question = {
      name,
      text: [field.title, field.description].filter(Boolean).join(": ") || name,
      choices,
      several: field.type === "array",
      required: schema.required?.includes(name) ?? false,
    };
    const other = fields.get(name + OTHER);
    if (!choices.length) question.typing = typingInto(name, field);
    else if (other && !choicesOf(other).length) {
      question.typing = typingInto(name + OTHER, other);
      fields.delete(name + OTHER);
    }
    questions.push(question);
  }
  return questions;
}

function choicesOf(field: Field): Question["choices"] {
  if (field.type === "boolean") return [true, false].map((value) => ({ label: value ? "Yes" : "No", value }));
  const options = field.items ?? field;
  const titled = (options.oneOf ?? options.anyOf)?.map(({ title, const: value }) => ({
    label: title,
    value,
  }));
  return titled ?? options.enum?.map((value) => ({ label: value, value })) ?? [];
}

function typingInto(name: string, { type, minimum, maximum }: Field): Question["typing"] {
  if (type !== "number" && type !== "integer") {
    return { name, hint: "Type an answer in your own words", parse: (text) => text };
  }
  const bounds = (minimum == null ? "" : ` from ${minimum}`) + (maximum == null ? "" : ` up to ${maximum}`);
  const parse = (text: string) => {
    const value = Number(text);
    const fits = type === "integer" ? Number.isInteger(value) : Number.isFinite(value);
    return fits && value >= (minimum ?? value) && value <= (maximum ?? value) ? value : undefined;
  };
  return { name, hint: `Type a ${type === "integer" ? "whole " : ""}number${bounds}`, parse };
}
