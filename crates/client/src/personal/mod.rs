//! The user's own instructions, skills, commands, subagents and hooks: finding them, the user's
//! choice to send them to a gateway, and keeping them current there.

mod credentials;
mod found;
mod survey;

use std::path::PathBuf;
use std::time::Duration;

use remote_llm_protocol::personal::{NewPersonal, PersonalInfo, PersonalSetup};
use remote_llm_protocol::{Failure, FailureKind, random_hex};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use crate::{ChatEvent, Http, State};
pub use found::{Found, LeftOut, PersonalItem};
use survey::{Folders, Survey};

const ROUTE: &str = "/v1/personal";
const VERSION: u32 = 1;
/// Enough for the largest setup on a slow link.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(180);

/// This machine's personal setup, for one gateway.
#[derive(Clone)]
pub struct Personal {
    http: Http,
    state: State,
    folders: Folders,
}

/// Stored once the user has chosen.
#[derive(Serialize, Deserialize)]
struct Choice {
    version: u32,
    /// Missing if they said no.
    sent: Option<Sent>,
}

#[derive(Serialize, Deserialize)]
struct Sent {
    source: String,
    digest: String,
    stamp: Option<String>,
}

impl Personal {
    pub fn new(state: &State, http: &Http) -> Result<Self, Failure> {
        let home = etcetera::home_dir()
            .map_err(|error| Failure::because("cannot find your home directory", &error))?;
        let variable =
            |name: &str| std::env::var_os(name).filter(|it| !it.is_empty()).map(Into::into);
        Ok(Self { http: http.clone(), state: state.clone(), folders: Folders::new(home, variable) })
    }

    /// Sends nothing.
    pub fn find(&self) -> Found {
        Found::read(&self.folders, Survey::of(&self.folders))
    }

    /// What to offer a user who has not chosen yet, if there is anything. It needs no network.
    /// Show its items, then call [`accept`](Self::accept) or [`decline`](Self::decline).
    pub fn offer(&self) -> Option<Found> {
        (!self.choice_path().exists()).then(|| self.find()).filter(|it| !it.setup.files.is_empty())
    }

    /// Sends what the user was shown, and keeps it current from now on.
    pub async fn accept(&self, found: Found) -> Result<(), Failure> {
        let source = self.sent().map_or_else(random_hex::<8>, |sent| sent.source);
        let sent = Sent { source, digest: found.setup.digest(), stamp: found.stamp };
        self.send(&sent.source, true, found.setup).await?;
        self.choose(Some(sent))
    }

    /// This machine neither offers nor sends its setup again.
    pub fn decline(&self) -> Result<(), Failure> {
        self.choose(None)
    }

    pub async fn clear(&self) -> Result<(), Failure> {
        self.decline()?;
        self.http.change(self.http.request(Method::DELETE, ROUTE)).await
    }

    /// What the gateway has, from whichever machine.
    pub async fn on_server(&self) -> Result<Option<PersonalInfo>, Failure> {
        self.http.json(self.http.request(Method::GET, ROUTE)).await
    }

    pub fn is_source_of(&self, info: &PersonalInfo) -> bool {
        self.sent().is_some_and(|sent| sent.source == info.source)
    }

    /// For the time before a prompt. It makes no request unless a file has changed, and the prompt
    /// runs whatever comes of it. Gives what the user should hear.
    pub(crate) async fn keep_current(state: &State, http: &Http) -> Option<ChatEvent> {
        match Self::new(state, http).ok()?.send_changes().await {
            Ok(None) => None,
            Ok(Some(text)) => {
                Some(ChatEvent::Log(remote_llm_protocol::extension::Event::Notice { text }))
            }
            Err(failure) => {
                Some(ChatEvent::Warning(failure.context("your changed setup was not sent")))
            }
        }
    }

    async fn send_changes(&self) -> Result<Option<String>, Failure> {
        let Some(old) = self.sent() else { return Ok(None) };
        let (folders, stamp) = (self.folders.clone(), old.stamp.clone());
        let look = tokio::task::spawn_blocking(move || {
            let survey = Survey::of(&folders);
            (stamp.is_none() || stamp != survey.stamp()).then(|| Found::read(&folders, survey))
        });
        let found = look.await.map_err(|error| Failure::because("cannot read it", &error))?;
        let Some(Found { setup, left_out, stamp }) = found else { return Ok(None) };
        let new = Sent { source: old.source, digest: setup.digest(), stamp };
        let mut news = None;
        if new.digest != old.digest {
            let files = setup.files.len();
            if let Err(failure) = self.send(&new.source, false, setup).await {
                if failure.kind == FailureKind::Conflict {
                    self.decline()?;
                }
                return Err(failure);
            }
            news = Some(format!(
                "Your changed personal setup was sent: {files} files, with {} left out. \
                 `remote-llm personal list` shows both.",
                left_out.len()
            ));
        }
        self.choose(Some(new)).map(|()| news)
    }

    async fn send(
        &self,
        source: &str,
        takes_over: bool,
        setup: PersonalSetup,
    ) -> Result<(), Failure> {
        let new = NewPersonal { source: source.to_owned(), takes_over, setup };
        let request = self.http.request(Method::PUT, ROUTE).json(&new).timeout(UPLOAD_TIMEOUT);
        self.http.send(request).await.map(drop)
    }

    /// A choice that cannot be read is no consent.
    fn sent(&self) -> Option<Sent> {
        let choice: Choice =
            serde_json::from_slice(&std::fs::read(self.choice_path()).ok()?).ok()?;
        choice.sent.filter(|_| choice.version == VERSION)
    }

    fn choose(&self, sent: Option<Sent>) -> Result<(), Failure> {
        let json = serde_json::json!(Choice { version: VERSION, sent }).to_string();
        self.state.replace(&self.choice_path(), json.as_bytes())
    }

    fn choice_path(&self) -> PathBuf {
        let gateway = blake3::hash(self.http.gateway().as_str().as_bytes()).to_hex();
        self.state.directory().join(format!("personal-{}.json", &gateway[..16]))
    }
}
