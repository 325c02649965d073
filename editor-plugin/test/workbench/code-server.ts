/** VS Code's server, with the packed extension installed and a home directory of its own. */

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { eventually, variable } from "./rig.ts";

const SETTINGS = {
  "chat.disableAIFeatures": true,
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.tips.enabled": false,
  "window.autoDetectColorScheme": true,
  "window.commandCenter": false,
  "files.autoSave": "off",
  "git.enabled": false,
  "editor.minimap.enabled": false,
  "editor.quickSuggestions": { other: false, comments: false, strings: false },
  "js/ts.tsserver.useSyntaxServer": "always",
};

export class CodeServer {
  readonly home = mkdtempSync(join(tmpdir(), "editor-"));
  /** The folder that the extension was installed in. */
  readonly extension: string;

  private readonly env = { PATH: variable("PATH"), HOME: this.home, EXTENSIONS_GALLERY: "{}" };
  private readonly command = [
    join(variable("TEST_CODE_SERVER"), "share/code-server/out/node/entry.js"),
    ...["--config", join(this.home, "config.yaml")],
    ...["--user-data-dir", join(this.home, "data")],
    ...["--extensions-dir", join(this.home, "extensions")],
  ];
  private process: ChildProcess | undefined;

  constructor(settings: object = {}) {
    writeFileSync(join(this.home, "config.yaml"), "auth: none\nbind-addr: 127.0.0.1:0\n");
    mkdirSync(join(this.home, "data/User"), { recursive: true });
    const all = JSON.stringify({ ...SETTINGS, ...settings });
    writeFileSync(join(this.home, "data/User/settings.json"), all);
    const install = [...this.command, "--install-extension", variable("TEST_EXTENSION")];
    execFileSync(process.execPath, install, { env: this.env });
    const extensions = join(this.home, "extensions");
    const name = readdirSync(extensions).find((name) => name.startsWith("remote-llm."));
    this.extension = join(extensions, String(name));
  }

  /** Replaces the machine's settings, which an open window follows. */
  configure(settings: object): void {
    mkdirSync(join(this.home, "data/Machine"), { recursive: true });
    writeFileSync(join(this.home, "data/Machine/settings.json"), JSON.stringify(settings));
  }

  /** Gives its address. */
  async start({ trustsAll = true } = {}): Promise<string> {
    const off = ["telemetry", "update-check", "proxy", ...(trustsAll ? ["workspace-trust"] : [])];
    const command = [...this.command, ...off.map((name) => `--disable-${name}`)];
    const started = spawn(process.execPath, command, {
      env: this.env,
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    this.process = started;
    return new Promise((resolve, reject) => {
      started.on("exit", () => reject(new Error("code-server ended")));
      createInterface(started.stdout).on("line", (line) => {
        const [address] = /(?<=listening on )http:\S+/.exec(line) ?? [];
        if (address) resolve(address);
      });
    });
  }

  /** The terminal client, as the same user. */
  client(cwd: string, values: string[], input = ""): string {
    const options = { cwd, env: this.env, input, encoding: "utf8", stdio: "pipe" } as const;
    return execFileSync(variable("TEST_CLIENT"), values, options);
  }

  /** Waits until the editor has backups of `count` unsaved buffers that hold `text`. */
  backsUp(text: string, count: number): Promise<void> {
    return eventually(() => {
      const found = execFileSync("grep", ["-rlF", text, join(this.home, "data/User/Backups")], {
        stdio: "pipe",
      });
      assert.equal(String(found).trim().split("\n").length, count);
    });
  }

  /** The process that the extension has started from this home directory. */
  get bridge(): number {
    const runsIt = (id: string) => {
      try {
        return readlinkSync(`/proc/${id}/exe`).startsWith(join(this.extension, "bin"));
      } catch {
        return false;
      }
    };
    return Number(readdirSync("/proc").find(runsIt) ?? assert.fail("no bridge runs"));
  }

  stop(): void {
    if (this.process?.pid) process.kill(-this.process.pid, "SIGKILL");
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }
}
