// What the pages show of a turn that has written 400 MB and still runs, and of a denied request.

import { inBrowser, pause, press, shows, signIn } from "./admin.js";

await inBrowser(async (page) => {
  await signIn(page);
  await pause("written");
  await press(page, "Sessions");
  await press(page, "Most disk");
  await shows(page.getByRole("row").nth(1), / ann Running .*40\d MB/);
  await press(page, "Audit log");
  await shows(page.getByRole("main"), /bob Permission \w+ in \S+ denied/);
});
