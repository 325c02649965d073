// Only the identity provider, with one account, for a test that brings its own browser.

import { startCompany } from "./company.js";

(await startCompany()).add("eve", { groups: ["staff", "design"] });
console.log("serving");
