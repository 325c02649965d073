/** A command's output. The sandbox's paths in it are shown, and open, as the project's own. */

import { useState } from "preact/hooks";
import { PATH_IN_TEXT } from "../shared/mentions.ts";
import { plainOutput } from "../shared/text.ts";
import { t } from "../shared/words.ts";
import { Anchor, Button, SCROLLS } from "./controls.tsx";
import { call, host, useAnswer } from "./host.ts";

/** What the small box holds without scrolling. */
const FEW_LINES = 7;
const SCROLLED_LINES = 200;
const MAX_LINKS = 200;

/** `whole` is the key under which the extension has all of a live output. */
export function Output({ text, whole }: { text: string; whole?: number }) {
  const [isExpanded, setExpanded] = useState(false);
  const lines = plainOutput(text).split("\n");
  const parts = (isExpanded ? lines : lines.slice(-SCROLLED_LINES)).join("\n").split(PATH_IN_TEXT);
  const names = [...new Set(parts.filter((_, place) => place % 2 === 1))].slice(-MAX_LINKS);
  const found = useAnswer(names.join("\n"), () =>
    names.length > 0 ? call("localNames", names) : undefined,
  );
  const link = (part: string, place: number) => {
    const shown = place % 2 === 1 && found?.[part];
    if (!shown) return part;
    return (
      <Anchor key={place} title={shown} open={() => call("openFile", part)}>
        {shown}
      </Anchor>
    );
  };
  const open = () => (whole ? call("openOutput", whole) : call("openText", "output.log", text));
  return (
    <>
      <div class={isExpanded ? "output expanded" : "output"} {...SCROLLS}>
        <pre>{parts.map(link)}</pre>
      </div>
      {lines.length > FEW_LINES && (
        <div class="more">
          <Button
            look="link"
            icon={isExpanded ? "fold" : "unfold"}
            onClick={() => setExpanded(!isExpanded)}
          >
            {isExpanded ? t("Show less") : t("Show all {0} lines", lines.length)}
          </Button>
          {host.offers("openText") && (
            <Button icon="go-to-file" title={t("Open in an editor")} onClick={open} />
          )}
        </div>
      )}
    </>
  );
}
