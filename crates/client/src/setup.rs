//! Turns the options into a login, a project and a chat, each only when a command needs it.

use std::time::Duration;

use remote_llm_protocol::http::ChatInfo;
use remote_llm_protocol::{ChatId, Failure, FailureKind, Secret};

use crate::{ChatOptions, Http, Login, Logins, Options, Project, Siblings, State, Target};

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

    fn login(&self) -> Result<Login, Failure> {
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

    pub fn siblings(&self, project: &Project) -> Siblings {
        Siblings::new(project, self.options.session.as_deref(), !self.options.no_sync)
    }

    pub fn new_chat(&self, project: &Project) -> Target {
        Target::New(self.new_siblings(project))
    }

    pub fn new_siblings(&self, project: &Project) -> Siblings {
        let siblings = self.siblings(project);
        if self.options.ephemeral { siblings.ephemeral() } else { siblings }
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

    /// For a chat with a user at it, which waits for the link however long that takes.
    pub fn attended_options(&self) -> ChatOptions {
        ChatOptions {
            unattended: false,
            long_lived: true,
            give_up_after: None,
            ..self.chat_options()
        }
    }

    /// For a turn that nobody watches.
    pub fn chat_options(&self) -> ChatOptions {
        let options = self.options.clone();
        ChatOptions {
            mcp_servers: Vec::new(),
            model: options.model,
            mode: options.mode,
            effort: options.effort,
            review: options.review,
            allow_hosts: options.allow_host,
            expose: options.expose,
            unattended: true,
            no_forms: false,
            long_lived: false,
            give_up_after: Some(Duration::from_secs(options.reconnect_for)),
        }
    }
}

/// The one chat whose id starts like this.
pub fn find_chat(mut chats: Vec<ChatInfo>, start: &str) -> Result<ChatInfo, Failure> {
    chats.retain(|chat| chat.id.as_str().starts_with(start));
    // Sessions from two gateways' disks may each have a part of one chat. The newest is first.
    chats.dedup_by(|later, earlier| later.id == earlier.id);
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
