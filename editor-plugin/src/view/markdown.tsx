/** Markdown, drawn from its tokens. Nothing here makes HTML from a string, or an element with an
 * address, so an agent's text cannot run or load anything. */

import { decodeHTMLStrict } from "entities/decode";
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { type ComponentChildren, createElement } from "preact";
import { memo } from "preact/compat";
import { PATH_IN_TEXT } from "../shared/mentions.ts";
import { isWebAddress } from "../shared/text.ts";
import { CodeBlock } from "./code.tsx";
import { Anchor, Icon, SCROLLS } from "./controls.tsx";
import { call, useAnswer } from "./host.ts";

/** A name with a folder or an extension, and perhaps a line. */
const FILE_NAME = /^[^\s`'"()]*[./][^\s`'"()]*\w$/;

export function Markdown({ text }: { text: string }) {
  return (
    <div class="markdown">
      {Lexer.lex(text).map((token, place) => (
        <Block key={place} token={token} />
      ))}
    </div>
  );
}

/** While text streams in, only its last block is drawn again. */
const Block = memo(
  ({ token }: { token: Token }) => <>{draw(token)}</>,
  (before, after) => before.token.raw === after.token.raw,
);

function drawAll(tokens: Token[]): ComponentChildren {
  return tokens.map(draw);
}

function draw(any: Token): ComponentChildren {
  const token = any as MarkedToken;
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return <p>{drawAll(token.tokens)}</p>;
    case "heading":
      return createElement(`h${token.depth}`, null, drawAll(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return createElement(token.type, null, drawAll(token.tokens));
    case "hr":
    case "br":
      return createElement(token.type, null);
    case "list": {
      const items = token.items.map((item, place) => <li key={place}>{drawAll(item.tokens)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "checkbox":
      return <Icon name={token.checked ? "pass-filled" : "circle-large"} />;
    case "table":
      return <Table table={token} />;
    case "code":
      return <CodeBlock text={token.text} language={token.lang?.split(/\s/)[0] ?? ""} />;
    case "codespan":
      return FILE_NAME.test(token.text) ? (
        <FileLink name={token.text} label={code} />
      ) : (
        code(token.text)
      );
    case "link":
      return <Link address={token.href}>{drawAll(token.tokens)}</Link>;
    case "image":
      return (
        <Link address={token.href}>
          <Icon name="file-media" /> {token.text || token.href}
        </Link>
      );
    case "text":
      return token.tokens ? drawAll(token.tokens) : prose(decodeHTMLStrict(token.text));
    case "escape":
      return token.text;
    default:
      return token.raw;
  }
}

function prose(text: string): ComponentChildren {
  return text
    .split(PATH_IN_TEXT)
    .map((part, place) =>
      place % 2 === 0 ? part : <FileLink key={place} name={part} label={(name) => name} />,
    );
}

function Table({ table }: { table: Tokens.Table }) {
  const row = (cells: Tokens.TableCell[]) =>
    cells.map(({ header, align, tokens }) =>
      createElement(header ? "th" : "td", { class: align ?? undefined }, drawAll(tokens)),
    );
  return (
    <div class="wide" {...SCROLLS}>
      <table>
        <thead>
          <tr>{row(table.header)}</tr>
        </thead>
        <tbody>
          {table.rows.map((cells, place) => (
            <tr key={place}>{row(cells)}</tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Link({ address, children }: { address: string; children: ComponentChildren }) {
  if (!isWebAddress(address)) return <FileLink name={address} label={() => children} />;
  return (
    <Anchor title={address} open={() => call("openLink", address)}>
      {children}
    </Anchor>
  );
}

/** Plain text, unless the name is that of a file in the project. */
function FileLink({ name, label }: { name: string; label(name: string): ComponentChildren }) {
  const found = useAnswer(name, () => call("localNames", [name])) ?? {};
  const shown = Object.hasOwn(found, name) && found[name];
  if (!shown) return <>{label(name)}</>;
  return (
    <Anchor title={shown} open={() => call("openFile", name)}>
      {label(shown)}
    </Anchor>
  );
}

function code(text: string): ComponentChildren {
  return <code>{text}</code>;
}
