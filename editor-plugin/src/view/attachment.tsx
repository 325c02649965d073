import type { ContentBlock } from "@agentclientprotocol/sdk";
import { t } from "../shared/words.ts";
import { Button } from "./controls.tsx";
import { call, host } from "./host.ts";

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** A block that is not text. */
export function Attachment({ block }: { block: ContentBlock }) {
  if (block.type === "image") return <Picture {...block} />;
  if (block.type !== "resource" && block.type !== "resource_link") return null;
  const uri = block.type === "resource" ? block.resource.uri : block.uri;
  const [address = "", fragment = ""] = uri.split("#");
  const isProblems = fragment === "problems";
  const lines = fragment.startsWith("L") ? `:${fragment.replaceAll("L", "")}` : "";
  return (
    <span class="chip">
      <Button
        icon={isProblems ? "warning" : "file"}
        disabled={!host.offers("openFile")}
        onClick={() => call("openFile", address + lines)}
      >
        <span class="path">{isProblems ? t("Problems") : nameOf(address) + lines}</span>
      </Button>
    </span>
  );
}

export function Picture({ mimeType, data }: { mimeType: string; data: string }) {
  if (!IMAGE_TYPES.includes(mimeType)) return null;
  return <img class="picture" alt={t("Image")} src={`data:${mimeType};base64,${data}`} />;
}

function nameOf(address: string): string {
  const name = address.slice(address.lastIndexOf("/") + 1);
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}
