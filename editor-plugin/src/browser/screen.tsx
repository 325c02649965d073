/** The frame of every screen. */

import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { t } from "../shared/words.ts";
import { Icon, Loading, Problem, SCROLLS } from "../view/controls.tsx";
import { Complaint } from "./complaint.tsx";
import type { Loaded } from "./loading.ts";
import { addressOf, type Route } from "./routes.ts";

interface Props {
  title: string;
  back?: Route;
  /** Beside the title. */
  links?: ComponentChildren;
  children: ComponentChildren;
}

export function Screen({ title, back, links, children }: Props) {
  useEffect(() => {
    document.title = title;
  }, [title]);
  return (
    <>
      <header class="bar">
        {back && <IconLink to={back} icon="arrow-left" title={t("Back")} />}
        <h1 class="title">{title}</h1>
        {links}
      </header>
      <main>
        <Complaint />
        {children}
      </main>
    </>
  );
}

export function IconLink({ to, icon, title }: { to: Route; icon: string; title: string }) {
  return (
    <a class="icon" href={addressOf(to)} title={title} aria-label={title}>
      <Icon name={icon} />
    </a>
  );
}

interface SheetProps<Value> {
  of: Loaded<Value>;
  children(value: Value): ComponentChildren;
}

/** A scrolling column for what has been read. */
export function Sheet<Value>({ of: { value, failure }, children }: SheetProps<Value>) {
  if (value === undefined && !failure) return <Loading />;
  return (
    <div class="sheet" {...SCROLLS}>
      {failure && <Problem failure={failure} />}
      {value !== undefined && children(value)}
    </div>
  );
}
