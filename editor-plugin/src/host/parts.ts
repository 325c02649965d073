import type { Account } from "./account.ts";
import type { Chats } from "./chats.ts";
import type { Context } from "./context.ts";
import type { Diffs } from "./diffs.ts";
import type { Drafts } from "./drafts.ts";
import type { Orphans } from "./orphans.ts";
import type { Personal } from "./personal.ts";
import type { Review } from "./review.ts";
import type { Snapshots } from "./snapshots.ts";
import type { Timeline } from "./timeline.ts";

/** What views and commands act on. */
export interface Parts {
  account: Account;
  chats: Chats;
  context: Context;
  diffs: Diffs;
  drafts: Drafts;
  orphans: Orphans;
  personal: Personal;
  review: Review;
  snapshots: Snapshots;
  timeline: Timeline;
}
