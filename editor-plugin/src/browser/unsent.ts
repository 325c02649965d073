/** A chat's messages that its log does not have yet. Each is sent again until it does. Its id is
 * that of its turn, so it runs once however often it is sent. */

import type { ChatState, Typed } from "../shared/messages.ts";

export interface Message extends Typed {
  id: string;
  /** One that is `held` was refused or stopped, and waits for the user's word. */
  way: "prompt" | "steer" | "held";
}

export class Unsent {
  /** The ids of those that the present link has sent. */
  private readonly underWay = new Set<string>();

  constructor(
    private messages: Message[],
    private readonly save: (messages: Message[]) => void,
  ) {}

  get isWaiting(): boolean {
    return this.messages.some(({ way }) => way !== "held");
  }

  find(id: string): Message | undefined {
    return this.messages.find((message) => message.id === id);
  }

  add(message: Message): void {
    this.set([...this.messages, message]);
  }

  remove(id: string): void {
    if (this.find(id)) this.set(this.messages.filter((message) => message.id !== id));
  }

  /** Gives those to send now, in their order. A prompt does not pass an earlier steering message,
   * which may yet become a prompt. */
  takeDue(mostPrompts = Infinity): Message[] {
    const firstSteer = this.messages.findIndex(({ way }) => way === "steer");
    const ahead = firstSteer < 0 ? this.messages : this.messages.slice(0, firstSteer);
    const prompts = ahead.filter(({ way }) => way === "prompt").slice(0, mostPrompts);
    const steering = this.messages.filter(({ way }) => way === "steer");
    const due = [...prompts, ...steering].filter(({ id }) => !this.underWay.has(id));
    for (const { id } of due) this.underWay.add(id);
    return due;
  }

  /** Those that are not held go out again. */
  linkLost(): void {
    this.underWay.clear();
  }

  /** No turn has taken the steering message. */
  makePrompt(id: string): void {
    this.underWay.delete(id);
    this.change((message) => message.id === id && message.way === "steer", { way: "prompt" });
  }

  hold(isMeant: (message: Message) => boolean): void {
    this.change(isMeant, { way: "held" });
  }

  /** They get new ids, since the gateway remembers a cancelled one. */
  release(newId: () => string): void {
    const renewed = (message: Message): Message => ({ ...message, id: newId(), way: "prompt" });
    this.set(this.messages.map((message) => (message.way === "held" ? renewed(message) : message)));
  }

  state(isRunning: boolean): Pick<ChatState, "sending" | "steering" | "queue" | "paused"> {
    const next = isRunning ? undefined : this.messages.find(({ way }) => way === "prompt");
    const queued = this.messages.filter((message) => message.way !== "steer" && message !== next);
    return {
      sending: next?.text ?? null,
      steering: this.messages.filter(({ way }) => way === "steer").map(({ text }) => text),
      queue: queued.map(({ id, text }) => ({ id, text, options: [] })),
      paused: queued.some(({ way }) => way === "held"),
    };
  }

  private change(isMeant: (message: Message) => boolean, fields: Partial<Message>): void {
    this.set(this.messages.map((each) => (isMeant(each) ? { ...each, ...fields } : each)));
  }

  private set(messages: Message[]): void {
    this.messages = messages;
    this.save(messages);
  }
}
