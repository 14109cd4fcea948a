// Turns values into the protocol's JSON and back. The protocol has names in snake case, and bytes and times as text.

import { usageError } from "./errors.js";
import { codings } from "./schema.js";

/** Text stands for its UTF-8. */
export type Bytes = string | Uint8Array;

export function isBytes(value: unknown): value is Bytes {
  return typeof value === "string" || value instanceof Uint8Array;
}

export function toBuffer(bytes: Bytes): Buffer {
  return typeof bytes === "string" ? Buffer.from(bytes) : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** `field` is the protocol's name for the value. */
export function encode(value: unknown, field = ""): unknown {
  const coding = codings.get(field);
  if (coding === "bytes" && isBytes(value)) {
    return toBuffer(value).toString("base64");
  }
  checkSendable(value, camelCase(field));
  if (Array.isArray(value)) {
    return value.map((item) => encode(item, field));
  }
  if (typeof value !== "object" || value === null) {
    return value;
  }
  if (coding === "map") {
    Object.entries(value).flat().forEach((item) => {
      checkSendable(item, camelCase(field));
    });
    return value;
  }
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [snakeCase(name), encode(item, snakeCase(name))]));
}

/** Refuses what JSON would drop or change in silence. */
function checkSendable(value: unknown, name: string): void {
  if (typeof value === "function") {
    throw usageError(`${name} is a function, which this call does not take`);
  }
  if (Array.isArray(value) && (value.includes(undefined) || value.includes(null))) {
    throw usageError(`${name} has an item that is undefined or null`);
  }
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw usageError(`${name} is ${value}, but must be a finite number`);
  }
  if (typeof value === "string" && /\p{Surrogate}/u.test(value)) {
    throw usageError(`${name} has text that is not valid Unicode`);
  }
}

/** `field` is the protocol's name for the value. */
export function decode(value: unknown, field = ""): unknown {
  const coding = codings.get(field);
  if (coding === "bytes" && typeof value === "string") {
    return Buffer.from(value, "base64");
  }
  if (coding === "time" && typeof value === "string") {
    return new Date(value);
  }
  if (Array.isArray(value)) {
    return value.map((item) => decode(item));
  }
  if (typeof value !== "object" || value === null || coding === "map") {
    return value;
  }
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [camelCase(name), decode(item, name)]));
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

function camelCase(name: string): string {
  return name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}
