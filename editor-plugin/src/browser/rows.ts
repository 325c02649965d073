/** Chats and jobs as one list. */

import type { ChatInfo, JobInfo, SessionInfo } from "./bodies.ts";
import type { ChatPlace } from "./routes.ts";

export interface Row extends ChatPlace {
  title: string;
  project: string;
  model: string | null;
  at: string;
  state: JobInfo["state"] | "asks" | "idle";
}

const FIRST: Row["state"][] = ["queued", "running", "asks"];

/** Those that wait for an answer, then those that work, and then the rest. The newest first. */
export function rowsOf(chats: ChatInfo[], jobs: JobInfo[], sessions: SessionInfo[]): Row[] {
  const labels = new Map(sessions.map(({ id, label }) => [id, label]));
  const ofChat = ({ id, session, title, model, activeAt: at, asks, running }: ChatInfo) => {
    const state = asks ? "asks" : running ? "running" : "idle";
    return { session, chat: id, title, model, at, state } as const;
  };
  const ofJob = ({ id, chat, title, model, createdAt: at, state }: JobInfo) => {
    return { session: id, chat, title, model, at, state };
  };
  const urgency = ({ state }: Row) => FIRST.indexOf(state);
  return [...chats.map(ofChat), ...jobs.map(ofJob)]
    .map((row) => ({ ...row, project: labels.get(row.session) ?? "" }))
    .sort(
      (one, other) => urgency(other) - urgency(one) || Date.parse(other.at) - Date.parse(one.at),
    );
}

/** Where new work can start: of each project's sessions with one label, the newest. */
export function startingPoints(sessions: SessionInfo[], jobs: JobInfo[]): SessionInfo[] {
  const ofJobs = new Set(jobs.map(({ id }) => id));
  const seen = new Set<string>();
  return sessions.filter(({ id, project, label }) => {
    const name = `${project ?? id} ${label}`;
    return !ofJobs.has(id) && !seen.has(name) && seen.add(name);
  });
}
