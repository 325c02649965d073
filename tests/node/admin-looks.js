// Checks and pictures each page in each look. The argument is a user's id.

import { api, checkAccess, inBrowser, picture, signIn } from "./admin.js";

const [user] = process.argv.slice(2);
const [group] = (await api("GET", "groups")).items;
const PAGES = {
  overview: "/",
  users: "/users",
  user: `/users/${user}`,
  "new-user": "/users/new",
  groups: "/groups",
  group: `/groups/${group.id}`,
  usage: "/usage",
  sessions: "/sessions",
  network: "/network",
  settings: "/settings",
  audit: "/audit",
  "sign-in": "/sign-in",
  "not-found": "/nowhere",
};

await inBrowser(async (page) => {
  await signIn(page);
  for (const [size, width] of Object.entries({ wide: 1280, narrow: 360 })) {
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      for (const [name, path] of Object.entries(PAGES)) {
        await page.setViewportSize({ width, height: 640 });
        await page.goto(path);
        const height = await page.evaluate(() => document.documentElement.scrollHeight);
        await page.setViewportSize({ width, height });
        await picture(page, `${name}-${colorScheme}-${size}`);
        await checkAccess(page);
      }
      console.log(`${colorScheme}-${size}`);
    }
  }
});
