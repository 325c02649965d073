// Shipped prices and the admin's own, after one long call to gpt-5.5 under a cloud's name for it.

import assert from "node:assert/strict";
import {
  api,
  checkAccess,
  holds,
  inBrowser,
  picture,
  press,
  refused,
  shows,
  signIn,
  type,
} from "./admin.js";

await inBrowser(async (page) => {
  const main = page.getByRole("main");
  const { source, date, models } = await api("GET", "shipped-prices");
  const shipped = models["gpt-5.5"].price;
  const cost = (0.3 * shipped.longContext.input + 0.1 * shipped.longContext.output).toFixed(2);
  const keepsItsCost = async () => {
    await press(page, "Overview");
    await press(page, "Dollars");
    await shows(
      main,
      new RegExp(`Cost \\$${cost} At the prices.*Cost by user.*ci \\$${cost} 100%`),
    );
    await press(page, "Settings");
  };
  await signIn(page);
  await keepsItsCost();
  await shows(main, new RegExp(`The shipped price applies.*from ${source} on ${date}`));
  const placeholder = await page
    .getByLabel("Output, row 1", { exact: true })
    .getAttribute("placeholder");
  assert.equal(placeholder, `${shipped.output}`);

  await type(page, { "Model, row 2": "gpt-5.5", "Fresh input, row 2": "1", "Output, row 2": "2" });
  await press(page, "Save prices");
  await keepsItsCost();
  await shows(main, /Overrides the shipped price.*Your price for its plain id applies/);

  await page.getByText("Long context", { exact: true }).first().click();
  const tier = { "Long fresh input, row 1": "10", "Long output, row 1": "20" };
  await refused(
    page,
    { ...tier, "Long context above, row 1": "long" },
    "Save prices",
    /whole number of tokens/,
  );
  await type(page, { "Long context above, row 1": "200k" });
  await press(page, "Save prices");
  await keepsItsCost();
  await holds(page, tier);
  await page.getByText("Shipped prices").click();
  await shows(page.getByRole("row").filter({ hasText: "Overridden" }), /^gpt-5.5 Overridden/);
  await picture(page, "prices");
  await checkAccess(page);
  await press(page, "Audit log");
  await shows(main, /price of gpt-5.5 long above: none → 200000, long input: none → 10/);
});
