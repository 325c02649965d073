// Conveniences only: every page works without this file.

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from pages that came over plain http.
      button.textContent = "Selected";
    }
  });
}

// The second half of a double click would land on whatever the first half has put there.
addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest("button, .button")) event.preventDefault();
  },
  true,
);

// A page is one form, so Enter has to be told which of its parts it is in.
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
  const button = event.target.closest(".inline, .card")?.querySelector("button[name=action]");
  if (!button) return;
  event.preventDefault();
  button.click();
});

// After a dialog's last button, Tab would move on to the browser's own controls.
addEventListener("keydown", (event) => {
  const buttons = [...document.querySelectorAll("dialog[open] button")];
  if (event.key !== "Tab" || buttons.length === 0) return;
  event.preventDefault();
  const next = buttons.indexOf(document.activeElement) + (event.shiftKey ? -1 : 1);
  buttons.at(next % buttons.length).focus();
});

if (!("command" in HTMLButtonElement.prototype)) {
  for (const button of document.querySelectorAll("[commandfor]")) {
    const dialog = document.getElementById(button.getAttribute("commandfor"));
    button.addEventListener("click", () => (dialog.open ? dialog.close() : dialog.showModal()));
  }
}

// Shows a live check's findings as they come. Whatever goes wrong, its Refresh link remains.
async function followLiveChecks() {
  while (document.querySelector("[data-unfinished]")) {
    await new Promise((resolve) => setTimeout(resolve, 1500));
    const html = await (await fetch(location.pathname + location.search)).text();
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live-checks");
    if (!fresh) return;
    document.getElementById("live-checks").replaceWith(fresh);
  }
}
followLiveChecks();

// A reload must not send a form again, or bring back a notice or a draft.
const address = new URL(
  document.querySelector("[data-address]")?.dataset.address ?? location.href,
  location.href,
);
address.searchParams.delete("done");
address.searchParams.delete("draft");
history.replaceState(null, "", address);
