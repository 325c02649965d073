//! Turns the options into a login, a project and a chat, each only when a command needs it.

use std::sync::Arc;
use std::time::Duration;

use remote_llm_client::{
    ChatEvent, ChatOptions, Http, LocalWorkspace, Login, Logins, Project, Siblings, State, Target,
};
use remote_llm_delegation::Delegator;
use remote_llm_protocol::http::ChatInfo;
use remote_llm_protocol::{ChatId, Failure, FailureKind, Secret};

use crate::arguments::Options;
use crate::script::Progress;
use crate::view::notices;
use crate::{changes, output};

#[derive(Clone)]
pub struct Setup {
    pub options: Options,
    pub state: State,
}

impl Setup {
    pub fn new(mut options: Options) -> Result<Self, Failure> {
        // CI systems set a variable to nothing when its secret is missing.
        for value in [&mut options.gateway, &mut options.token] {
            value.take_if(|value| value.trim().is_empty());
        }
        options.ca_cert.take_if(|path| path.as_os_str().is_empty());
        Ok(Self { options, state: State::open()? })
    }

    pub fn login(&self) -> Result<Login, Failure> {
        let Options { gateway, token, ca_cert, .. } = &self.options;
        let gateway = gateway.as_deref().map(str::parse).transpose()?;
        Logins::load(&self.state)?.resolve(gateway, token.clone().map(Secret::new), ca_cert.clone())
    }

    pub fn http(&self) -> Result<Http, Failure> {
        Http::new(&self.login()?)
    }

    pub fn project(&self) -> Result<Project, Failure> {
        Project::locate(&self.state, ".".as_ref(), self.options.workspace.as_deref())
    }

    pub fn changes(&self, project: &Project) -> Result<changes::Context, Failure> {
        let Project { root, state_directory: state, .. } = project.followed()?;
        Ok(changes::Context { root, state, json: self.options.json })
    }

    /// What a snapshot or an apply has to tell goes to standard error.
    pub fn delegator(&self, project: Option<Project>) -> Result<Delegator, Failure> {
        let http = self.http()?;
        let progress = Progress::start();
        let tell = move |event: ChatEvent| {
            progress.follow(&event);
            if let Some(text) = notices::of(&event) {
                progress.clear();
                output::tell(&text);
            }
        };
        let workspace = project.filter(|_| !self.options.no_sync).map(|project| {
            Arc::new(LocalWorkspace::new(http.clone(), project, self.options.review, tell)) as _
        });
        Ok(Delegator::new(Arc::new(http), workspace))
    }

    pub fn siblings(&self, project: &Project) -> Siblings {
        Siblings::new(project, self.options.session.as_deref(), !self.options.no_sync)
    }

    pub fn new_chat(&self, project: &Project) -> Target {
        let siblings = self.siblings(project);
        Target::New(if self.options.ephemeral { siblings.ephemeral() } else { siblings })
    }

    /// The chat of this project with this id, or else its latest.
    pub async fn earlier_chat(
        &self,
        http: &Http,
        project: &Project,
        id: Option<&ChatId>,
    ) -> Result<ChatInfo, Failure> {
        let chats = http.chats(Some(&project.key)).await?;
        let Some(id) = id else {
            let sessions: Vec<_> = self.siblings(project).ids().collect();
            let latest = chats.into_iter().find(|chat| sessions.contains(&chat.session));
            return latest.ok_or_else(|| {
                Failure::new(FailureKind::NotFound, "this project has no chat to continue")
                    .hint("start one without --continue")
            });
        };
        let chat = find_chat(chats, id.as_str())?;
        self.check_reopenable(project, &chat)?;
        Ok(chat)
    }

    /// A chat that has a copy of this project is always synced with it.
    pub fn check_reopenable(&self, project: &Project, chat: &ChatInfo) -> Result<(), Failure> {
        if self.options.no_sync && project.is_copied_to(&chat.session) {
            return Err(Failure::invalid("that chat works on the project's files")
                .hint("open it without --no-sync"));
        }
        Ok(())
    }

    /// For a turn that nobody watches. A face with a user changes what differs.
    pub fn chat_options(&self) -> ChatOptions {
        let options = self.options.clone();
        ChatOptions {
            model: options.model,
            mode: options.mode,
            effort: options.effort,
            review: options.review,
            allow_hosts: options.allow_host,
            unattended: true,
            long_lived: false,
            give_up_after: Some(Duration::from_secs(options.reconnect_for)),
        }
    }
}

/// A blank variable is unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The one chat whose id starts like this.
pub fn find_chat(mut chats: Vec<ChatInfo>, start: &str) -> Result<ChatInfo, Failure> {
    chats.retain(|chat| chat.id.as_str().starts_with(start));
    only_match(chats, "chat", start).map_err(|failure| {
        failure.hint("`remote-llm chats` lists this project's, and with --all every one")
    })
}

/// Of the things whose ids start with `start`, there must be exactly one.
pub fn only_match<T>(mut matching: Vec<T>, thing: &str, start: &str) -> Result<T, Failure> {
    match matching.len() {
        1 => Ok(matching.remove(0)),
        0 => Err(Failure::new(FailureKind::NotFound, format!("there is no {thing} {start}"))),
        count => Err(Failure::invalid(format!("{count} {thing}s start with {start}"))),
    }
}

pub fn reopen(chat: ChatInfo, history: bool) -> Target {
    Target::Existing { session: chat.session, chat: chat.id, history }
}
