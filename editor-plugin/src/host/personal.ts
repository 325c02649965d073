/** The first run's offer to send the user's own instructions, skills, commands and hooks. */

import * as vscode from "vscode";
import type { PersonalOffer } from "../shared/contract.ts";
import { t } from "../shared/words.ts";
import type { Account } from "./account.ts";
import { inform } from "./notifications.ts";

export class Personal {
  offer: PersonalOffer | null = null;

  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChanged = this.changed.event;

  constructor(private readonly account: Account) {
    account.onChanged(() => {
      this.show(null);
      this.look(false).catch((error) => console.error("remote-llm: no personal setup", error));
    });
  }

  /** With `again`, also after the user has chosen. */
  async look(again: boolean): Promise<void> {
    const { bridge } = this.account;
    const result = await bridge?.request("_remote-llm/personal_offer", { again });
    if (!result || bridge !== this.account.bridge) return;
    this.show(result.offer);
    if (again && !result.offer) void inform(t("This machine has no personal setup to send."));
  }

  /** The bridge sends what it has listed, whatever has changed since. */
  async answer(send: boolean): Promise<void> {
    await this.account.bridge?.request("_remote-llm/personal_answer", { send });
    this.show(null);
  }

  private show(offer: PersonalOffer | null): void {
    this.offer = offer;
    this.changed.fire();
  }
}
