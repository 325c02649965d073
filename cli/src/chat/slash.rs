//! The commands that start with a slash.

use console::style;
use remote_llm_client::{Chat, ChatOptions, Target};
use remote_llm_protocol::Failure;
use remote_llm_protocol::acp::AvailableCommand;

use super::dialogue::{Dialogue, MenuPurpose};
use super::menu::Menu;
use super::status::ChatStatus;
use super::{App, Fetched};
use crate::changes;
use crate::text::{one_line, summary_line};
use crate::view::task;
use crate::view::wrap::{clip, columns};

const COMMANDS: [(&str, &str); 18] = [
    ("/help", "Show the commands and keys"),
    ("/model", "Choose the model"),
    ("/effort", "Choose how hard the model thinks"),
    ("/mode", "Choose read-only, plan, ask or auto"),
    ("/new", "Start a new chat"),
    ("/chats", "Go to another chat of this project"),
    ("/diff", "Show the last turn's changes, or the running turn's so far"),
    ("/review", "Decide on changes that wait, by file or hunk"),
    ("/apply", "Accept changes that wait, or fetch the running turn's so far"),
    ("/undo", "Revert the last turn's changes"),
    ("/rewind", "Take the chat, the files or both back to an earlier prompt"),
    ("/fork", "Go on in a duplicate of this chat, from any prompt"),
    ("/retry", "Run an earlier prompt with another model, and choose a result"),
    ("/tasks", "Stop a subagent or a background command"),
    ("/forward", "Open a port of the sandbox on this machine"),
    ("/usage", "Show your tokens and the context"),
    ("/options", "Set one of the agent's own options"),
    ("/exit", "Leave; a running turn goes on at the server"),
];

const KEYS: [(&str, &str); 13] = [
    ("Enter", "Send; during a turn, steer it"),
    ("Tab", "During a turn, queue the prompt for after it"),
    ("Alt-Enter", "New line; so do Ctrl-J, and \\ before Enter"),
    ("Up, Down", "Earlier prompts that start with what is typed"),
    ("Ctrl-R", "Search earlier prompts"),
    ("Ctrl-G", "Write the prompt in your own editor"),
    ("Ctrl-V", "Paste an image; so does Alt-V"),
    ("Ctrl-O", "Show the whole output of commands, edits and subagents"),
    ("Shift-Tab", "Next mode"),
    ("Esc, Ctrl-C", "Cancel the turn"),
    ("Ctrl-D", "Leave"),
    ("@path", "Mention a file; Tab completes. An image's path attaches it"),
    ("!command", "Run a command in the sandbox"),
];

/// Our commands, then those of the agent that have other names.
pub fn listed(agent: &[AvailableCommand]) -> Vec<(String, String)> {
    let theirs = agent
        .iter()
        .map(|command| (format!("/{}", command.name), summary_line(&command.description)));
    let theirs = theirs.filter(|(name, _)| COMMANDS.iter().all(|(ours, _)| ours != name));
    COMMANDS
        .map(|(name, purpose)| (name.into(), purpose.into()))
        .into_iter()
        .chain(theirs)
        .collect()
}

/// A path such as `/api/prices` or `/notes.md` names no command.
pub fn name_in(line: &str) -> Option<&str> {
    let word = line.split(char::is_whitespace).next()?;
    word.strip_prefix('/').filter(|name| !name.contains(['/', '.']))
}

impl App {
    pub fn agent_commands(&self) -> &[AvailableCommand] {
        self.status.commands.as_ref().unwrap_or(&self.command_files)
    }

    /// Says whether the line was a command of ours. If not, it is for the agent.
    pub async fn run_command(&mut self, line: &str) -> Result<bool, Failure> {
        let Some(name) = name_in(line) else { return Ok(false) };
        let rest = &line[1 + name.len()..];
        let (http, key, rest) = (self.http.clone(), self.project.key.clone(), rest.trim());
        match name {
            "help" => self.help(),
            "model" | "effort" | "mode" => self.choose_option(name, rest),
            "options" => match rest.split_once(' ').unwrap_or((rest, "")) {
                ("", _) => self.list_options(),
                (id, value) => self.choose_option(id, value.trim()),
            },
            "new" | "clear" | "chats" if self.status.is_busy() => {
                self.complain(
                    &Failure::invalid("a turn is running")
                        .hint("wait for it, or cancel it with Esc"),
                );
            }
            "new" | "clear" => self.new_chat().await?,
            "chats" => {
                self.fetches.spawn(async move { http.chats(Some(&key)).await.map(Fetched::Chats) });
            }
            "rewind" | "fork" | "retry" => self.run_timeline_command(name, rest),
            "forward" => self.forward(rest),
            "tasks" => self.choose_task(),
            "usage" => drop(self.fetches.spawn(async move { http.me().await.map(Fetched::Usage) })),
            "diff" | "apply" | "undo" => self.run_changes_command(line).await?,
            "review" => self.with_changes(changes::review).await?,
            "exit" | "quit" => self.is_leaving = true,
            _ if self.may_be_the_agents(name) => return Ok(false),
            _ => self.complain(&Failure::invalid(format!("there is no command /{name}")).hint(
                "/help lists them; a line that starts with a space goes to the agent as it is",
            )),
        }
        Ok(true)
    }

    pub async fn switch_chat(
        &mut self,
        heading: &str,
        target: Target,
        options: ChatOptions,
    ) -> Result<(), Failure> {
        self.leave_chat().await;
        (self.chat, self.events) =
            Chat::open(self.http.clone(), self.project.clone(), target, options)?;
        self.chat.get_ready();
        self.status = ChatStatus::default();
        self.dialogue = None;
        self.requests.clear();
        self.offers.clear();
        self.transcript.forget_tasks();
        self.transcript.end_turn();
        self.transcript.paragraph(&style(format!("── {heading} ──")).dim().to_string());
        Ok(())
    }

    /// A chat that exists keeps its own settings.
    pub fn kept_options(&self) -> ChatOptions {
        ChatOptions { model: None, mode: None, effort: None, ..self.options.clone() }
    }

    /// Before the agent has listed its commands, any name may be one, but for a slip in one of ours.
    fn may_be_the_agents(&self, name: &str) -> bool {
        let is_slip = COMMANDS.iter().any(|it| strsim::osa_distance(&it.0[1..], name) <= 1);
        let mut known = self.agent_commands().iter().chain(&self.command_files);
        known.any(|command| command.name == name)
            || self.status.commands.is_none() && !is_slip && !name.is_empty()
    }

    fn choose_task(&mut self) {
        let running = self.transcript.running_tasks();
        let (ids, rows): (_, Vec<_>) =
            running.map(|it| (it.id.clone(), vec![task::name(it)])).unzip();
        if rows.is_empty() {
            return self.transcript.paragraph("No subagent or background command runs.");
        }
        let menu = Menu::new("Stop which task?", &rows, 0);
        self.dialogue = Some(Dialogue::Menu(menu, MenuPurpose::TasksToStop(ids)));
    }

    /// It starts with the settings that this one has now.
    async fn new_chat(&mut self) -> Result<(), Failure> {
        let options = ChatOptions {
            model: self.status.value("model").and_then(|model| model.parse().ok()),
            mode: self
                .status
                .value("mode")
                .and_then(|mode| mode.parse().ok())
                .or(self.options.mode),
            effort: self.status.value("effort"),
            ..self.options.clone()
        };
        self.switch_chat("New chat", self.setup.new_chat(&self.project), options).await
    }

    fn choose_option(&mut self, id: &str, value: &str) {
        if !value.is_empty() {
            return self.set_option(id, value);
        }
        let Some((current, choices)) = self.status.choices(id) else {
            return self
                .complain(&Failure::invalid(format!("this agent offers no choice of {id}")));
        };
        let values: Vec<_> = choices.iter().map(|choice| choice.value.to_string()).collect();
        let row =
            |(choice, value): (&remote_llm_protocol::acp::SessionConfigSelectOption, &String)| {
                let about = choice.description.as_ref().unwrap_or(&choice.name);
                let repeats =
                    about.to_lowercase().ends_with(value.rsplit('/').next().unwrap_or(value));
                let about = if repeats { "" } else { about };
                vec![one_line(value).into(), style(one_line(about)).dim().to_string()]
            };
        let rows: Vec<_> = choices.iter().zip(&values).map(row).collect();
        let is_pinned =
            id == "model" && self.status.me.as_ref().is_some_and(|me| me.pinned_model.is_some());
        let title = if is_pinned {
            "Your admin has pinned the model".into()
        } else {
            format!("Choose the {id}")
        };
        let selected = values.iter().position(|value| *value == current).unwrap_or(0);
        self.dialogue = Some(Dialogue::Menu(
            Menu::new(&title, &rows, selected),
            MenuPurpose::Option { id: id.into(), values },
        ));
    }

    fn list_options(&mut self) {
        let ids = self.status.options.iter().map(|option| option.id.to_string());
        let values = ids.filter_map(|id| Some((self.status.value(&id)?, id)));
        let rows = two_columns(values.map(|(value, id)| (id, value)));
        self.transcript.paragraph(&format!("{rows}\n/options NAME sets one."));
    }

    fn help(&mut self) {
        let keys = KEYS.map(|(key, purpose)| (key.into(), purpose.into()));
        let commands = two_columns(listed(self.agent_commands()));
        let commands: Vec<_> = commands.lines().map(|row| clip(row, self.screen.width)).collect();
        self.transcript.paragraph(&commands.join("\n"));
        self.transcript.paragraph(&two_columns(keys));
    }
}

fn two_columns(pairs: impl IntoIterator<Item = (String, String)>) -> String {
    let row = |(name, text): (String, String)| {
        vec![
            format!("  {}", style(format!("{:11}", one_line(&name))).cyan()),
            one_line(&text).into(),
        ]
    };
    columns(&pairs.into_iter().map(row).collect::<Vec<_>>()).join("\n")
}
