/** What one chat asks of the user, oldest first. */

import type * as acp from "@agentclientprotocol/sdk";
import type { LocalRequest } from "./contract.ts";
import type { Answer, Question } from "./messages.ts";
import { meta, type RequestId } from "./rpc.ts";
import type { Transcript } from "./transcript.ts";

export type Asked = acp.RequestPermissionRequest | acp.ElicitationFormMode;
export type Result = acp.RequestPermissionResponse | acp.CreateElicitationResponse;

let counter = 0;

export class Questions {
  private readonly open = new Map<RequestId, Question>();

  constructor(
    private readonly asker: { answer(request: RequestId, result: Result): void },
    private readonly transcript: Transcript,
  ) {}

  get all(): Question[] {
    return [...this.open.values()];
  }

  get size(): number {
    return this.open.size;
  }

  get requests(): RequestId[] {
    return [...this.open.keys()];
  }

  add(request: RequestId, params: Asked): void {
    const question = { id: ++counter, ...this.describe(params) };
    this.open.set(request, question);
    // The request may be all that has the plan's text, which is wanted after the answer too.
    if (question.kind === "plan") this.transcript.amend(question.call);
  }

  answer(id: number, answer: Answer): void {
    const [request] = [...this.open].find(([, question]) => question.id === id) ?? [];
    if (request === undefined) return;
    this.open.delete(request);
    if ("action" in answer) {
      this.asker.answer(request, answer);
    } else {
      const { option: optionId, revision } = answer;
      const outcome = { outcome: "selected", optionId } as const;
      this.asker.answer(request, { outcome, _meta: meta({ revision }) });
    }
  }

  /** It needs no answer any more, but a request must have one. */
  withdraw(request: RequestId): void {
    const kind = this.open.get(request)?.kind;
    if (!this.open.delete(request)) return;
    const outcome = { outcome: "cancelled" } as const;
    this.asker.answer(request, kind === "form" ? { action: "cancel" } : { outcome });
  }

  /** For an asker that would take a withdrawal as the user's answer. */
  forget(request: RequestId): void {
    this.open.delete(request);
  }

  clear(): void {
    this.open.clear();
  }

  private describe(params: Asked) {
    if ("requestedSchema" in params) {
      const message = "message" in params ? String(params.message) : "";
      return { kind: "form", message, schema: params.requestedSchema } as const;
    }
    const { toolCall, options, _meta } = params;
    const { local } = (_meta?.["remote-llm"] ?? {}) as { local?: LocalRequest };
    if (local) return { kind: "local", request: local, options } as const;
    const call = this.transcript.completed(toolCall);
    return {
      kind: toolCall.kind === "switch_mode" ? "plan" : "permission",
      call,
      options,
    } as const;
  }
}
