/** What passes between the chat's view and its host: the extension, or the user's page. The host
 * holds all state. */

import type {
  AvailableCommand,
  ElicitationSchema,
  PermissionOption,
  PlanEntry,
  SessionConfigOption,
  ToolCallUpdate,
} from "@agentclientprotocol/sdk";
import type { Choice } from "./choices.ts";
import type {
  Comparison,
  Failure,
  FileDiff,
  LocalRequest,
  Me,
  PersonalOffer,
  Progress,
  Selection,
  Skipped,
  Task,
} from "./contract.ts";
import type { Content } from "./form.ts";
import type { Item } from "./thread.ts";

/** The usual time of desktops. A button that is newer than this was not what a click meant. */
export const DOUBLE_CLICK_MILLISECONDS = 500;

/** A view is given this many items at first, and as many again each time it asks for earlier ones. */
export const PAGE_ITEMS = 40;

export type AccountState =
  | { phase: "starting" }
  | { phase: "signedOut"; gateway: string; failure: Failure | null; cliLogin: Login | null }
  | { phase: "broken"; failure: Failure }
  | { phase: "ready"; user: string };

export interface Login {
  name: string;
  gateway: string;
}

export interface ViewState {
  account: AccountState;
  chat: ChatState | null;
  editor: EditorContext | null;
  severalFolders: boolean;
  /** Changes are held until the user applies them. */
  review: boolean;
  /** Differs whenever the list of past chats may have changed. */
  listing: number;
  personal: PersonalOffer | null;
}

export interface ChatState {
  /** Differs for each chat that is opened, also before the gateway has named it. */
  key: number;
  /** The workspace folder's name. Without one, nothing is uploaded. */
  folder: string | null;
  connection: "opening" | "online" | "offline" | "closed";
  busy: boolean;
  transfer: ({ type: "upload" | "download" } & Progress) | null;
  /** A prompt on its way, until its turn starts. */
  sending: string | null;
  /** Whether a message can join the turn, and those that are on their way to it. */
  canSteer: boolean;
  steering: string[];
  /** `options` has the values that a prompt keeps, though the pickers have changed. */
  queue: { id: string; text: string; options: string[] }[];
  paused: boolean;
  questions: Question[];
  options: SessionConfigOption[];
  /** The names of the options that were changed during the turn that runs. */
  deferred: string[];
  commands: AvailableCommand[];
  plan: PlanEntry[];
  tasks: Task[];
  soFar: { files: Pick<FileDiff, "path" | "kind" | "added" | "removed">[]; count: number };
  retry: Retry | null;
  ports: Port[];
  context: { used: number; size: number } | null;
  me: Me | null;
  skipped: Skipped[];
  /** The files that are marked as kept, by turn number. */
  kept: Record<number, string[]>;
  orphans: Orphan[];
}

/** A file with unsaved text that a turn has deleted or moved. */
export interface Orphan {
  path: string;
  movedTo: string | null;
}

export type Rescue = "keep" | "move" | "discard";

type Subject =
  | { kind: "permission"; call: ToolCallUpdate; options: PermissionOption[] }
  | { kind: "plan"; call: ToolCallUpdate; options: PermissionOption[] }
  | { kind: "local"; request: LocalRequest; options: PermissionOption[] }
  | { kind: "form"; message: string; schema: ElicitationSchema };

export type Question<Kind = Subject["kind"]> = { id: number } & Extract<Subject, { kind: Kind }>;

export type Answer =
  | { option: string; revision?: string }
  | { action: "accept"; content: Content }
  | { action: "decline" };

/** One of the sandbox's. Without `localPort`, it is only offered. */
export interface Port {
  port: number;
  localPort: number | null;
}

/** An earlier prompt, run again by another model. */
export interface Retry {
  turn: string;
  title: string;
  job: string;
  /** Both are missing while it runs. */
  comparison: Comparison | null;
  failure: Failure | null;
}

export type EditorContext =
  | { inProject: true; path: string; lines: string | null; problems: number; uploaded: boolean }
  | { inProject: false; path: string; folder: string };

export interface Image {
  mimeType: string;
  data: string;
}

export interface Typed {
  text: string;
  images: Image[];
}

export interface Mention {
  path: string;
  uploaded: boolean;
}

export interface Draft extends Typed {
  withFile: boolean;
  withProblems: boolean;
  /** It is to wait for the end of the turn that runs. */
  queues: boolean;
}

export interface PastChat {
  id: string;
  title: string;
  updatedAt: string;
  running: boolean;
}

/** The commands that a view may run. It cannot name any other. */
export const VIEW_COMMANDS = [
  "newChat",
  "history",
  "showChanges",
  "undoTurn",
  "showModel",
  "applyChanges",
  "rewind",
  "undoRewind",
  "fork",
  "retry",
  "shell",
  "sendSetup",
] as const;
export type ViewCommand = (typeof VIEW_COMMANDS)[number];

/** The prompt that a command is for, and what was typed after its name. */
export type About = { turn?: string; typed?: string };

export interface Actions {
  signIn(gateway: string, token: string): Promise<Failure | null>;
  adoptCliLogin(): Promise<void>;
  signOut(): Promise<void>;
  reconnect(): Promise<void>;
  /** Asks for what may have changed elsewhere. */
  refresh(): Promise<void>;
  send(draft: Draft): Promise<true>;
  readDraft(): Promise<Typed>;
  saveDraft(part: Partial<Typed>): Promise<void>;
  stop(): void;
  /** Gives the prompt, for editing. */
  unqueue(id: string): Promise<Typed | null>;
  resumeQueue(): void;
  answer(question: number, answer: Answer): void;
  stopTask(id: string): Promise<void>;
  openPort(port: number): Promise<void>;
  dismissPort(port: number): Promise<void>;
  keepAttempt(side: "original" | "retried"): Promise<void>;
  answerPersonal(send: boolean): Promise<void>;
  setOption(id: string, value: string): Promise<void>;
  run(command: ViewCommand, about?: About): Promise<void>;
  pastChats(): Promise<PastChat[] | null>;
  openChat(id: string): void;
  chooseFolder(): Promise<void>;
  followEditor(): void;
  /** Gives names as they are written from the open folder. */
  findFiles(query: string): Promise<string[]>;
  mentions(text: string): Promise<Mention[]>;
  /** For those that are files of the project, how to show them. */
  localNames(names: string[]): Promise<Record<string, string>>;
  openFile(name: string): Promise<void>;
  openLink(address: string): Promise<void>;
  openText(name: string, text: string): Promise<void>;
  openOutput(key: number): Promise<void>;
  openSoFar(path: string): Promise<void>;
  copy(text: string): Promise<void>;
  openDiff(number: number, path: string): Promise<void>;
  choose(selection: Selection, choice: Choice): Promise<void>;
  fetchFile(path: string): Promise<void>;
  openChanged(path: string): Promise<void>;
  rescue(path: string, how: Rescue): Promise<void>;
}

/** Those that only a host without the project's files has. */
export interface ActionsAway {
  openTurnDiff(turn: string): void;
}

export type FromView =
  | { type: "ready"; timeZone: string }
  | { type: "earlier" }
  | { type: "call"; id: number; action: keyof Actions; values: unknown[] };

export type ToView =
  /** `state` is left out when it has not changed. A view holds the items from `first` to `end`. */
  | {
      type: "show";
      state?: ViewState;
      first: number;
      end: number;
      items: [place: number, item: Item][];
    }
  | { type: "result"; id: number; value: unknown; failed: boolean }
  | { type: "compose"; text: string };
