/** An agent's question as the fields to draw, and the user's entries as its answer. */

import type { ElicitationContentValue, ElicitationSchema } from "@agentclientprotocol/sdk";

export type Content = Record<string, ElicitationContentValue>;

export interface Option {
  const: string;
  title: string;
  description?: string | null;
}

/** What any kind of property may have. */
interface Property {
  type: string;
  title?: string | null;
  description?: string | null;
  default?: ElicitationContentValue | null;
  enum?: string[] | null;
  oneOf?: Option[] | null;
  anyOf?: Option[] | null;
  items?: Property;
  minimum?: number | null;
  maximum?: number | null;
  minLength?: number | null;
  maxLength?: number | null;
  minItems?: number | null;
  maxItems?: number | null;
}

export interface Field extends Property {
  name: string;
  isRequired: boolean;
  options: Option[] | null;
  /** The name of the free text that goes with its options. */
  other: string | null;
}

const OTHER = "_custom";

export function fieldsOf(schema: ElicitationSchema): Field[] {
  const properties = new Map(Object.entries(schema.properties ?? {}) as [string, Property][]);
  const fields = [...properties].map(([name, property]) => {
    const { oneOf, anyOf, enum: values } = property.items ?? property;
    const options = oneOf ?? anyOf ?? values?.map((it) => ({ const: it, title: it })) ?? null;
    const other = options && properties.has(name + OTHER) ? name + OTHER : null;
    const isRequired = schema.required?.includes(name) ?? false;
    return { ...property, name, isRequired, options, other };
  });
  return fields.filter(({ name }) => !fields.some(({ other }) => other === name));
}

/** What was left empty is left out. */
export function contentOf(fields: Field[], entered: (name: string) => string[]): Content {
  const content = new Map<string, ElicitationContentValue>();
  for (const { name, type, other } of fields) {
    const values = entered(name).filter((value) => value.trim());
    const [value] = values;
    if (type === "boolean") content.set(name, value !== undefined);
    else if (value !== undefined && type === "array") content.set(name, values);
    else if (value !== undefined) content.set(name, isNumeric(type) ? Number(value) : value);
    const text = other && entered(other).join("").trim();
    if (other && text) content.set(other, text);
  }
  return Object.fromEntries(content);
}

/** The page's own checks cover texts and numbers, but not a count of ticks. */
export function isComplete(fields: Field[], content: Content): boolean {
  const fits = ({ name, isRequired, minItems, maxItems }: Field) => {
    const value = content[name];
    if (!Object.hasOwn(content, name)) return !isRequired;
    const count = Array.isArray(value) ? value.length : 1;
    return count >= (minItems ?? 0) && count <= (maxItems ?? Infinity);
  };
  return fields.every(fits) && (fields.length === 0 || Object.keys(content).length > 0);
}

export function isNumeric(type: string): boolean {
  return type === "number" || type === "integer";
}
