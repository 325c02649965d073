//! What joins a chat's sandbox to this machine: its ports, and the mark by which shells find it.

use std::fs::File;

use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{Failure, SessionId};
use tokio::sync::mpsc;

use super::{ChatEvent, ChatOptions};
use crate::streams::{PortOptions, Ports};
use crate::{Http, Project};

const OTHER_COPY: &str = "the project's usual copy is in use, so this runs in another, without \
    its ignored files and its servers";

#[derive(Default)]
pub struct Joined {
    /// That the chat has another copy than the usual one, until the user has been told.
    pub notice: Option<Event>,
    ports: Option<Ports>,
    _shared: Option<File>,
}

impl Joined {
    /// What the user has allowed for a project applies only to that project's own sessions.
    pub fn open(
        http: &Http,
        project: &Project,
        session: &SessionId,
        is_sibling: bool,
        options: &ChatOptions,
        events: &mpsc::Sender<ChatEvent>,
    ) -> Result<Self, Failure> {
        if !project.owns(session) {
            return Ok(Self::default());
        }
        let ports = PortOptions {
            expose: options.expose.clone(),
            watches: options.long_lived,
            mirror_with_review: Some(options.review),
        };
        let is_news = is_sibling && project.is_copied_to(session);
        Ok(Self {
            notice: is_news.then(|| Event::Notice { text: OTHER_COPY.to_owned() }),
            ports: Ports::if_needed(http, project, session, ports, events)?,
            _shared: options.long_lived.then(|| project.share(session)).transpose()?,
        })
    }

    pub fn answer(&self, port: u16, opens: bool) {
        self.ports.iter().for_each(|ports| ports.answer(port, opens));
    }

    pub fn forward(&self, port: u16, local_port: u16) -> Result<(), Failure> {
        let ports = self.ports.as_ref().ok_or_else(|| {
            Failure::invalid("this chat is another folder's, and its ports open only there")
        })?;
        ports.forward(port, local_port);
        Ok(())
    }

    /// Resolves when a command would find the exposed ports.
    pub fn exposed(&self) -> impl Future<Output = ()> + use<> {
        let exposed =
            futures_util::future::OptionFuture::from(self.ports.as_ref().map(Ports::exposed));
        async { _ = exposed.await }
    }
}
