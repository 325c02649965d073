/** What both hosts need to speak our extension of ACP. */

import { JSONRPCErrorException } from "json-rpc-2.0";
import type { Failure } from "./contract.ts";

export const MAX_FRAME_MEBIBYTES = 32;

export type RequestId = string | number;

export function meta(fields: object): { "remote-llm": object } {
  return { "remote-llm": fields };
}

/** An error whose failure has a kind or a hint. */
export function errorOf(failure: Failure): Error {
  return new JSONRPCErrorException(failure.message, 0, { failure });
}

export function failureOf(error: unknown): Failure {
  const told = error instanceof JSONRPCErrorException ? error.data?.failure : undefined;
  return told ?? { message: error instanceof Error ? error.message : String(error) };
}
