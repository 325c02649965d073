//! Which files of a home directory are part of a personal setup.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Instructions,
    Settings,
    Hook,
    Command,
    Subagent,
    Skill,
}

#[derive(Debug)]
pub struct Place {
    /// A file, or with a final `/` all that is below a folder.
    pub path: &'static str,
    /// How the names in that folder end.
    ending: &'static str,
    pub kind: Kind,
    /// For a file of settings, the keys that travel. A dot leads into a table.
    pub settings: Option<&'static [&'static str]>,
}

// No key may name a provider, a credential, a variable, a mode or a thing that is allowed unasked.
#[rustfmt::skip]
const CLAUDE_KEYS: &[&str] = &[
    "hooks", "permissions.deny", "permissions.ask", "attribution", "includeCoAuthoredBy",
    "includeGitInstructions", "language", "outputStyle", "alwaysThinkingEnabled", "autoMemoryEnabled",
];
#[rustfmt::skip]
const CODEX_KEYS: &[&str] = &[
    "hooks", "features.hooks", "developer_instructions", "personality", "model_verbosity",
    "project_doc_fallback_filenames", "project_doc_max_bytes",
];
#[rustfmt::skip]
const CODEX_SUBAGENT_KEYS: &[&str] = &[
    "name", "description", "developer_instructions", "nickname_candidates", "model_reasoning_effort",
];
const GROK_KEYS: &[&str] = &["hooks", "permission.deny", "permission.ask"];

/// The first that fits a path counts. When a setup is too large, the last are left out.
pub const PLACES: &[Place] = &[
    files(".claude/CLAUDE.md", "", Kind::Instructions),
    files(".claude/rules/", ".md", Kind::Instructions),
    files(".claude/output-styles/", ".md", Kind::Instructions),
    files(".codex/AGENTS.md", "", Kind::Instructions),
    files(".codex/AGENTS.override.md", "", Kind::Instructions),
    files(".grok/AGENTS.md", "", Kind::Instructions),
    files(".grok/rules/", ".md", Kind::Instructions),
    settings(".claude/settings.json", "", Kind::Settings, CLAUDE_KEYS),
    settings(".codex/config.toml", "", Kind::Settings, CODEX_KEYS),
    settings(".grok/config.toml", "", Kind::Settings, GROK_KEYS),
    settings(".codex/hooks.json", "", Kind::Hook, &["hooks"]),
    settings(".grok/hooks/", ".json", Kind::Hook, &["hooks"]),
    files(".claude/hooks/", "", Kind::Hook),
    files(".codex/hooks/", "", Kind::Hook),
    files(".grok/hooks/", "", Kind::Hook),
    files(".claude/commands/", ".md", Kind::Command),
    files(".codex/prompts/", ".md", Kind::Command),
    files(".grok/commands/", ".md", Kind::Command),
    files(".claude/agents/", ".md", Kind::Subagent),
    settings(".codex/agents/", ".toml", Kind::Subagent, CODEX_SUBAGENT_KEYS),
    files(".grok/agents/", ".md", Kind::Subagent),
    files(".agents/skills/", "", Kind::Skill),
    files(".claude/skills/", "", Kind::Skill),
    files(".codex/skills/", "", Kind::Skill),
    files(".grok/skills/", "", Kind::Skill),
];

impl Place {
    pub fn of(path: &str) -> Option<&'static Self> {
        // The client sends such a file only if CLAUDE.md imports it.
        let beside_claudes = path.strip_prefix(".claude/").filter(|name| !name.contains('/'));
        if beside_claudes.is_some_and(|name| name.ends_with(".md")) {
            return PLACES.first();
        }
        PLACES.iter().find(|place| match place.path.ends_with('/') {
            true => path.starts_with(place.path) && path.to_lowercase().ends_with(place.ending),
            false => path == place.path,
        })
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Settings => "settings",
            Self::Hook => "hook",
            Self::Command => "command",
            Self::Subagent => "subagent",
            Self::Skill => "skill",
        }
    }
}

const fn files(path: &'static str, ending: &'static str, kind: Kind) -> Place {
    Place { path, ending, kind, settings: None }
}

const fn settings(
    path: &'static str,
    ending: &'static str,
    kind: Kind,
    keys: &'static [&'static str],
) -> Place {
    Place { path, ending, kind, settings: Some(keys) }
}
