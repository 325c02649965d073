//! Finds the user's servers in their editor's list and in their own settings. A project's files
//! name none, as an agent can write those.

use std::path::{Path, PathBuf};

use remote_llm_mcp::settings::Variables;
use remote_llm_protocol::{Failure, acp};
use serde_json::Value;

use super::entry::Entry;
use crate::project::short_hash;

pub struct Named {
    pub name: String,
    pub source: String,
    /// The error says what is wrong with it.
    pub entry: Result<Entry, Failure>,
    /// Its host fills in `${NAME}`.
    pub expands: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Host {
    Claude,
    Codex,
    Grok,
}

impl Named {
    pub fn fingerprint(&self) -> String {
        short_hash(&[serde_json::json!(self.entry).to_string().as_bytes()])
    }
}

/// Also gives the files that could not be read. This blocks.
pub fn read(of_editor: &[acp::McpServer], root: &Path) -> (Vec<Named>, Vec<Failure>) {
    let variables = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    read_with(of_editor, root, std::env::home_dir().as_deref(), &variables)
}

/// Of several with one name, the first counts.
fn read_with(
    of_editor: &[acp::McpServer],
    root: &Path,
    home: Option<&Path>,
    variables: Variables,
) -> (Vec<Named>, Vec<Failure>) {
    let source = "your editor";
    let of_editor = of_editor.iter().filter_map(Entry::of_editor);
    let named =
        |(name, entry)| Named { name, source: source.into(), entry: Ok(entry), expands: false };
    let (mut found, mut problems) = (Vec::from_iter(of_editor.map(named)), Vec::new());
    for (host, variable, folder, file) in [
        (Host::Claude, "CLAUDE_CONFIG_DIR", "", ".claude.json"),
        (Host::Codex, "CODEX_HOME", ".codex", "config.toml"),
        (Host::Grok, "GROK_HOME", ".grok", "config.toml"),
    ] {
        let folder = variables(variable).map(PathBuf::from).or(home.map(|home| home.join(folder)));
        let Some(path) = folder.map(|folder| folder.join(file)) else { continue };
        let Ok(text) = std::fs::read_to_string(&path) else { continue };
        let source = path.display().to_string();
        match parse(host, text.trim_start_matches('\u{feff}')) {
            Ok(settings) => found.extend(servers_in(host, &settings, root, &source)),
            Err(line) => problems.push(Failure::invalid(format!(
                "your MCP servers of {source} are left out, as it has a fault in line {line}"
            ))),
        }
    }
    let mut seen = std::collections::HashSet::new();
    found.retain(|named| {
        let is_used = named.entry.as_ref().map_or(true, |entry| entry.is_on() && !entry.is_ours());
        is_used && seen.insert(named.name.clone())
    });
    (found, problems)
}

/// The error is a line's number. A parser's own words would quote the line, and its secrets.
fn parse(host: Host, text: &str) -> Result<Value, usize> {
    match host {
        _ if text.trim().is_empty() => Ok(Value::Null),
        Host::Claude => serde_json::from_str(text).map_err(|error| error.line()),
        Host::Codex | Host::Grok => toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1
        }),
    }
}

fn servers_in(host: Host, settings: &Value, root: &Path, source: &str) -> Vec<Named> {
    // Claude keeps what was added for one project under that project's path.
    let mut projects = settings["projects"].as_object().into_iter().flatten();
    let project = projects.find(|(path, _)| Path::new(path) == root);
    let project = project.map_or(&Value::Null, |(_, project)| project);
    let (tables, turned_off) = match host {
        Host::Claude => {
            (vec![&project["mcpServers"], &settings["mcpServers"]], &project["disabledMcpServers"])
        }
        _ => (vec![&settings["mcp_servers"]], &settings["disabled_mcp_servers"]),
    };
    let names =
        |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap_or_default();
    let turned_off = names(turned_off);
    let servers = tables.into_iter().filter_map(Value::as_object).flatten();
    let named = |(name, entry): (&String, &Value)| {
        let entry = serde_json::from_value(entry.clone()).map(|mut entry: Entry| {
            entry.disabled_tools.extend(names(&settings["disabled_mcp_tools"][name]));
            entry
        });
        let entry = entry.map_err(|_| Failure::invalid("one of its values is of the wrong type"));
        Named { name: name.clone(), source: source.to_owned(), entry, expands: host != Host::Codex }
    };
    servers.filter(|(name, _)| !turned_off.contains(name)).map(named).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLAUDE: &str = r#"{"numStartups": 3, "oauthAccount": {"emailAddress": "ann@example.test"},
      "mcpServers": {
        "docs": {"type": "http", "url": "https://docs.test/mcp", "headers": {"X-Key": "${KEY}"}},
        "db": {"type": "stdio", "command": "general", "args": [], "env": {}},
        "off": {"command": "a"}, "team": {"command": "/bin/remote-llm", "args": ["mcp"]},
        "broken": {"command": ["a"]}},
      "projects": {
        "/work/other": {"mcpServers": {"other": {"command": "a"}}},
        "/work/app/": {"mcpServers": {"db": {"command": "own", "args": ["-p", 5432]}},
                      "disabledMcpServers": ["off"]}}}"#;
    const CODEX: &str = r#"model = "a"
        [projects."/work/app"]
        trust_level = "trusted"
        [mcp_servers.docs]
        command = "second"
        [mcp_servers.figma]
        url = "https://figma.test/mcp"
        bearer_token_env_var = "FIGMA"
        http_headers = { "X-Region" = "eu" }
        enabled_tools = ["get", "set"]
        disabled_tools = ["set"]
        startup_timeout_sec = 20.0
        [mcp_servers.figma.tools.get]
        approval_mode = "approve"
        [mcp_servers.old]
        command = "a"
        enabled = false"#;
    const GROK: &str = r#"disabled_mcp_servers = ["paused"]
        [disabled_mcp_tools]
        issues = ["delete"]
        [mcp_servers]
        paused = { command = "a" }
        issues = { command = "npx", args = ["-y", "issues"], env = { DEBUG = true } }"#;

    #[test]
    fn each_hosts_settings_are_read_as_they_are_saved() {
        let home = tempfile::tempdir().unwrap();
        let files =
            [(".claude.json", CLAUDE), ("c/config.toml", CODEX), (".grok/config.toml", GROK)];
        for (path, text) in files.map(|(path, text)| (home.path().join(path), text)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        }
        let variables =
            |name: &str| (name == "CODEX_HOME").then(|| format!("{}/c", home.path().display()));
        let editor = [acp::McpServer::Stdio(acp::McpServerStdio::new("zed", "/bin/tool"))];
        let read = || read_with(&editor, Path::new("/work/app"), Some(home.path()), &variables);

        let (found, problems) = read();
        let names = Vec::from_iter(found.iter().map(|named| &*named.name));
        assert_eq!(
            (names, problems),
            (vec!["zed", "db", "docs", "broken", "figma", "issues"], vec![])
        );
        let entry = |place: usize| found[place].entry.as_ref().unwrap();
        assert_eq!((entry(1).command.as_deref(), &*entry(1).args[1].0), (Some("own"), "5432"));
        assert!(entry(2).url.is_some() && found[3].entry.is_err());
        assert_eq!(["get", "set", "other"].map(|it| entry(4).has_tool(it)), [true, false, false]);
        assert_eq!(entry(4).headers["X-Region"], "eu");
        assert!(entry(5).has_tool("find") && !entry(5).has_tool("delete"));

        std::fs::write(home.path().join("c/config.toml"), "a = 1\nkey = made-up").unwrap();
        let (found, problems) = read();
        assert!(problems[0].message.ends_with("a fault in line 2"), "{problems:?}");
        assert_eq!(found.len(), 5);
    }
}
