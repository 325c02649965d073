// The live check on the overview. The provider first does the task, and then refuses the key.

import { checkAccess, inBrowser, pause, picture, press, shows, signIn } from "./admin.js";

await inBrowser(async (page) => {
  const card = page.locator("#live-checks");
  await signIn(page);
  await press(page, "Run live check");
  await shows(card, /Refresh.*Running/);
  await pause("started");
  await card.getByText("Finished").waitFor();
  await shows(card, /live gpt Passed .*tokens metered/);
  await pause("passed");

  await press(page, "Run live check");
  await card.getByText("Finished").waitFor();
  await shows(card, /live gpt Failed .*<b>No such key<\/b>.*OPENAI_API_KEY/);
  await picture(page, "live-check");
  await checkAccess(page);
  await press(page, "Audit log");
  await shows(page.getByRole("main"), /Live check .* ordered/);
});
