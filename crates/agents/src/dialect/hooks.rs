//! Finds out whether opening a chat would run something of the project's or the user's.

use remote_llm_sandbox::{Command, Sandbox};

/// Grok reads the others' files too, so one list serves all. It errs towards a yes.
const FIND_ANY: &str = r#"
[ -e .envrc ] && exit 0
for top in . "$HOME"; do
  for place in .claude/settings.json .claude/settings.local.json .mcp.json .codex/config.toml \
    .codex/hooks.json .cursor/hooks.json .cursor/mcp.json .grok/config.toml .grok/hooks \
    .grok/lsp.json .grok/plugins; do
    grep -RqsiE -D skip 'session_?(start|end)|instructionsloaded|mcp_?servers|enabledplugins' \
      "$top/$place" && exit 0
  done
done
exit 1"#;

pub async fn are_absent(sandbox: &Sandbox) -> bool {
    let found = sandbox.run(Command::new("/bin/sh", ["-c", FIND_ANY])).await;
    found.is_ok_and(|output| output.code == 1)
}
