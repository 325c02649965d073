//! The peer that counts: the same agent on the user's own machine, pointed straight at the mock.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use remote_llm_tests::{PROVIDER_KEY, Project};
use serde_json::{Value, json};

use crate::sync::run;

pub struct LocalAgent {
    name: &'static str,
    model: &'static str,
    /// Where `scripts/install-agents` has put the commands.
    commands: PathBuf,
    provider: String,
    project: Project,
}

/// An ACP adapter with an open chat.
pub struct LocalChat {
    child: Child,
    output: BufReader<ChildStdout>,
    chat: Value,
}

impl LocalAgent {
    pub fn new(
        (name, model): (&'static str, &'static str),
        commands: &Path,
        provider: String,
        project: Project,
    ) -> Result<Self> {
        let codex = project.home().join(".codex");
        std::fs::create_dir(&codex)?;
        let settings = format!(
            "model = {model:?}\nmodel_provider = 'mock'\ncheck_for_update_on_startup = false\n\
             analytics.enabled = false\nfeatures.plugins = false\n[model_providers.mock]\n\
             name = 'mock'\nbase_url = '{provider}/v1'\nenv_key = 'KEY'\nwire_api = 'responses'"
        );
        std::fs::write(codex.join("config.toml"), settings)?;
        Ok(Self { name, model, commands: commands.to_owned(), provider, project })
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// Its native program, without the launcher that npm puts before it.
    pub fn print_mode(&self, prompt: &str) -> Result<Command> {
        let (path, option) = match self.name {
            "claude" => ("*/claude-agent-sdk-linux-*/claude", "-p"),
            "codex" => ("*/codex-linux-*/bin/codex", "exec"),
            _ => ("*/grok/bin/grok", "-p"),
        };
        let modules = self.commands.with_file_name("lib");
        let found = run(Command::new("find").arg(modules).args(["-type", "f", "-path", path]))?;
        let mut command = self.command(found.lines().next().context("it is not installed")?);
        command.args([option, prompt]);
        Ok(command)
    }

    pub fn open_chat(&self) -> Result<LocalChat> {
        let (program, arguments): (_, &[&str]) = match self.name {
            "claude" => ("claude-agent-acp", &[]),
            "codex" => ("codex-acp", &[]),
            _ => ("grok", &["agent", "--no-leader", "stdio"]),
        };
        let mut command = self.command(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        let mut chat = LocalChat { child, output, chat: Value::Null };
        chat.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}))?;
        let opened =
            chat.call("session/new", json!({"cwd": self.project.root(), "mcpServers": []}))?;
        chat.chat = opened["sessionId"].clone();
        Ok(chat)
    }

    fn command(&self, program: &str) -> Command {
        let (url, versioned) = (&self.provider, format!("{}/v1", self.provider));
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.project.root()).env("HOME", self.project.home());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.commands.display()));
        command.envs(["KEY", "ANTHROPIC_API_KEY", "XAI_API_KEY"].map(|it| (it, PROVIDER_KEY)));
        command.envs(["ANTHROPIC_MODEL", "GROK_DEFAULT_MODEL"].map(|it| (it, self.model)));
        command.envs([
            ("ANTHROPIC_BASE_URL", &**url),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("GROK_XAI_API_BASE_URL", &versioned),
            ("GROK_CLI_CHAT_PROXY_BASE_URL", &versioned),
            ("GROK_DISABLE_AUTOUPDATER", "1"),
            ("GROK_TELEMETRY_ENABLED", "0"),
            ("GROK_TELEMETRY_TRACE_UPLOAD", "0"),
            ("GROK_TURN_SUMMARY", "0"),
            ("NO_BROWSER", "1"),
        ]);
        command
    }
}

impl LocalChat {
    pub fn prompt(&mut self, text: &str) -> Result<()> {
        let prompt = json!({"sessionId": self.chat, "prompt": [{"type": "text", "text": text}]});
        self.call("session/prompt", prompt).map(drop)
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        self.child
            .stdin
            .as_mut()
            .context("no input")?
            .write_all(format!("{request}\n").as_bytes())?;
        loop {
            let mut line = String::new();
            ensure!(self.output.read_line(&mut line)? > 0, "the agent has ended");
            let mut frame: Value = serde_json::from_str(&line).unwrap_or_default();
            if frame["id"] == method {
                ensure!(frame["error"].is_null(), "{frame}");
                return Ok(frame["result"].take());
            }
        }
    }
}

impl Drop for LocalChat {
    /// Each adapter ends with its input, and takes its children along.
    fn drop(&mut self) {
        self.child.stdin = None;
        self.child.wait().ok();
    }
}
