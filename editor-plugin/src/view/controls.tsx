import type { ComponentChildren } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import type { Failure } from "../shared/contract.ts";
import { forEditor } from "../shared/failures.ts";
import { DOUBLE_CLICK_MILLISECONDS } from "../shared/messages.ts";
import { t } from "../shared/words.ts";
import { call } from "./host.ts";

/** For a box that may scroll. Safari's keyboard cannot reach one without this. */
export const SCROLLS = { tabIndex: 0 };

export function Icon({ name }: { name: string }) {
  const spin = name === "loading" ? " codicon-modifier-spin" : "";
  return <i class={`codicon codicon-${name}${spin}`} aria-hidden="true" />;
}

interface ButtonProps {
  onClick(): unknown;
  look?: "primary" | "secondary" | "quiet" | "link";
  icon?: string;
  title?: string;
  disabled?: boolean;
  children?: ComponentChildren;
}

/** Without children it is an icon, which `title` names. */
export function Button({ onClick, look = "quiet", icon, title, disabled, children }: ButtonProps) {
  const label = children ? undefined : title;
  const press = (event: MouseEvent) => {
    // Inside a summary, a click would also fold or unfold it.
    event.preventDefault();
    // By the second half of a double click, another button may have taken the place of the first.
    if (event.detail < 2) onClick();
  };
  return (
    <button
      type="button"
      class={look}
      title={title}
      aria-label={label}
      disabled={disabled}
      onClick={press}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function Anchor(props: { title: string; open(): unknown; children: ComponentChildren }) {
  const { title, open, children } = props;
  const onKeyDown = (event: KeyboardEvent) => event.key === "Enter" && open();
  return (
    // biome-ignore lint/a11y/useSemanticElements: the editor itself follows an anchor's address
    <span
      class="anchor"
      role="link"
      tabIndex={0}
      title={title}
      onClick={open}
      onKeyDown={onKeyDown}
    >
      {children}
    </span>
  );
}

export function CopyButton({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  const copy = async () => {
    await call("copy", text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return <Button icon={copied ? "check" : "copy"} title={t("Copy")} onClick={copy} />;
}

interface FoldProps {
  class: string;
  summary: ComponentChildren;
  /** How it stands until the user folds or unfolds it. */
  open?: boolean;
  /** Called only while it is open, so what is folded costs nothing. */
  children: () => ComponentChildren;
}

export function Fold({ class: name, summary, open = false, children }: FoldProps) {
  const [chosen, setChosen] = useState<boolean>();
  const isOpen = chosen ?? open;
  const toggle = (event: Event) => {
    if (!event.defaultPrevented) setChosen(!isOpen);
    event.preventDefault();
  };
  return (
    <details class={`fold ${name}`} open={isOpen}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: a summary is a button */}
      <summary onClick={toggle}>
        {summary}
        <Icon name="chevron-right" />
      </summary>
      {isOpen && children()}
    </details>
  );
}

/** False for a moment after `key` changes, while a click or a key may be meant for what was there. */
export function useArmed(key: unknown): boolean {
  const [armed, setArmed] = useState<{ key: unknown }>();
  useEffect(() => {
    const timer = setTimeout(() => setArmed({ key }), DOUBLE_CLICK_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [key]);
  return armed !== undefined && armed.key === key;
}

export function Problem({ failure }: { failure: Failure }) {
  const { message, hint } = forEditor(failure);
  return (
    <div class="problem" role="alert">
      <Icon name="error" />
      <div>
        <p>{message}</p>
        {hint && <p class="muted">{hint}</p>}
      </div>
    </div>
  );
}

/** An agent's update of the wrong shape costs only its own place on the page. */
export function Guard({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary();
  return error ? <p class="notice">{t("This cannot be shown.")}</p> : children;
}

/** The name first, because a narrow sidebar cuts off the end. */
export function PathLabel({ path }: { path: string }) {
  const cut = path.lastIndexOf("/", path.length - 2) + 1;
  return (
    <span class="path">
      {path.slice(cut)} <span class="muted">{path.slice(0, Math.max(0, cut - 1))}</span>
    </span>
  );
}

export function Loading() {
  return (
    <div class="welcome">
      <Icon name="loading" />
    </div>
  );
}

export function Logo() {
  return (
    <svg class="logo" viewBox="0 0 24 24" aria-hidden="true">
      <path d="M6 3.5h12A3.5 3.5 0 0 1 21.5 7v7a3.5 3.5 0 0 1-3.5 3.5h-6.5L7 21.3v-3.8H6A3.5 3.5 0 0 1 2.5 14V7A3.5 3.5 0 0 1 6 3.5ZM7.5 7.8l3 2.7-3 2.7m5.3 0h3.7" />
    </svg>
  );
}
