//! Ports of the sandbox. An offer stands above the input and takes no key that text would use.

use console::style;
use remote_llm_client::streams::PortEvent;
use remote_llm_protocol::Failure;

use super::App;
use crate::ports::{self, Forwarding};
use crate::view::notices;

impl App {
    pub fn on_port(&mut self, event: PortEvent) {
        ports::describe(&event).iter().for_each(|it| self.transcript.paragraph(&notices::note(it)));
        let offered = &mut self.status.offered_ports;
        match event {
            PortEvent::Offered { port } => offered.push_back(port),
            PortEvent::Withdrawn { port } | PortEvent::Opened { port, .. } => {
                offered.retain(|other| *other != port)
            }
            PortEvent::Exposed { .. } => {}
        }
    }

    pub fn port_offer(&self) -> Option<String> {
        let offered = &self.status.offered_ports;
        let more = (offered.len() > 1).then(|| format!(" · {} more", offered.len() - 1));
        let keys =
            format!("· Ctrl-T opens it here · Ctrl-N ignores it{}", more.unwrap_or_default());
        let news = format!("Port {} listens in the sandbox", offered.front()?);
        Some(format!("{} {}", style(news).yellow(), style(keys).dim()))
    }

    pub fn answer_port(&mut self, opens: bool) {
        if let Some(port) = self.status.offered_ports.pop_front() {
            self.chat.answer_port(port, opens);
        }
    }

    pub fn forward(&mut self, typed: &str) {
        match typed.parse() {
            Ok(Forwarding { port, local_port }) => self.chat.forward(port, local_port),
            Err(why) => {
                self.complain(&Failure::invalid(why).hint("use /forward PORT[:LOCAL_PORT]"))
            }
        }
    }
}
