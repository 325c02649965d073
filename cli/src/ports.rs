//! `forward` and `ports`.

use std::str::FromStr;

use clap::Subcommand;
use remote_llm_client::streams::{PortEvent, PortOptions, Ports};
use remote_llm_client::{ChatEvent, Setup, parse_port};
use remote_llm_protocol::{Failure, FailureKind};
use serde::Serialize;

use crate::input;
use crate::output::{self, Exit};
use crate::view::notices;

#[derive(Subcommand)]
pub enum PortsAction {
    /// List the remembered ports (the default)
    List,
    /// Open this port of the sandbox here whenever it listens, in every chat and shell
    Forward {
        /// A port of the sandbox
        #[arg(value_parser = parse_port)]
        port: u16,
    },
    /// Let the sandbox reach this port of your machine in every run, as --expose does in one
    Expose {
        /// A port of this machine
        #[arg(value_parser = parse_port)]
        port: u16,
    },
    /// Forget a port; what is open stays so until its chat or shell ends
    Forget {
        /// A port that the list shows
        #[arg(value_parser = parse_port)]
        port: u16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forwarding {
    pub port: u16,
    pub local_port: u16,
}

#[derive(Serialize)]
struct Remembered {
    port: u16,
    direction: &'static str,
}

impl FromStr for Forwarding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (port, local_port) = text.split_once(':').unwrap_or((text, text));
        Ok(Self { port: parse_port(port)?, local_port: parse_port(local_port)? })
    }
}

pub fn run(setup: &Setup, action: Option<PortsAction>) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let done = match action.unwrap_or(PortsAction::List) {
        PortsAction::Forward { port } => {
            project.change_remembered_ports(&http, |ports| ports.forwarded.insert(port))?;
            format!("Port {port} of this project's sandbox opens here whenever it listens.")
        }
        PortsAction::Expose { port } => {
            project.change_remembered_ports(&http, |ports| ports.exposed.insert(port))?;
            format!("From the next run on, this project's sandbox can reach your port {port}.")
        }
        PortsAction::Forget { port } => {
            let was_known = project.change_remembered_ports(&http, |ports| {
                ports.forwarded.remove(&port) | ports.exposed.remove(&port)
            })?;
            if !was_known {
                let message = format!("port {port} is not remembered for this project");
                return Err(Failure::new(FailureKind::NotFound, message)
                    .hint("`remote-llm ports` lists them"));
            }
            format!("Forgot port {port}.")
        }
        PortsAction::List => {
            let ports = project.remembered_ports(&http)?;
            let all = [("forwarded", ports.forwarded), ("exposed", ports.exposed)].into_iter();
            let all = all.flat_map(|(direction, ports)| {
                ports.into_iter().map(move |port| Remembered { port, direction })
            });
            let row = |it: &Remembered| vec![it.port.to_string(), it.direction.to_owned()];
            let (heading, if_none) =
                (["PORT", "DIRECTION"], "No port is remembered for this project.");
            return output::list(setup.options.json, &Vec::from_iter(all), &heading, row, if_none);
        }
    };
    output::lines([done])
}

/// Runs until it is stopped.
pub async fn forward(setup: &Setup, wanted: Vec<Forwarding>) -> Result<Exit, Failure> {
    output::color_for_standard_error();
    let (http, project) = (setup.http()?, setup.project()?);
    let (session, _) = project.session_to_share(&setup.siblings(&project));
    let (sender, mut events) = tokio::sync::mpsc::channel(16);
    let (expose, mirror_with_review) = (setup.options.expose.clone(), Some(setup.options.review));
    let options = PortOptions { expose, watches: false, mirror_with_review };
    let ports = Ports::open(&http, &project, &session, options, sender)?;
    let (mut interrupts, mut failed) = (input::interrupts()?, std::pin::pin!(ports.failed()));
    wanted.iter().for_each(|it| ports.forward(it.port, it.local_port));
    let mut opened = 0;
    loop {
        let event = tokio::select! {
            Some(event) = events.recv() => event,
            failure = &mut failed => return Err(failure),
            _ = interrupts.recv() => return Ok(Exit::Done),
        };
        opened += usize::from(matches!(event, ChatEvent::Port(PortEvent::Opened { .. })));
        match event {
            ChatEvent::Warning(failure) if opened == 0 => return Err(failure),
            event if setup.options.json => _ = output::json(&event)?,
            ChatEvent::Port(event) => _ = output::lines(describe(&event))?,
            event => notices::of(&event).iter().for_each(|text| output::tell(text.trim_end())),
        }
    }
}

/// Nothing for an offer, which needs an answer.
pub fn describe(event: &PortEvent) -> Option<String> {
    match event {
        PortEvent::Opened { port, wanted_port, local_port, url } if local_port != wanted_port => {
            Some(format!("port {port} of the sandbox is at {url} ({wanted_port} is not free here)"))
        }
        PortEvent::Opened { port, url, .. } => {
            Some(format!("port {port} of the sandbox is at {url}"))
        }
        PortEvent::Exposed { port } => Some(format!("the sandbox can reach your port {port}")),
        PortEvent::Offered { .. } | PortEvent::Withdrawn { .. } => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forwarding_is_one_or_two_ports_and_never_an_address() {
        assert_eq!("80:8080".parse(), Ok(Forwarding { port: 80, local_port: 8080 }));
        assert_eq!("80".parse(), Ok(Forwarding { port: 80, local_port: 80 }));
        for bad in ["", "0", "65536", "80:", "0.0.0.0:80", "80:0.0.0.0:80"] {
            assert!(bad.parse::<Forwarding>().is_err(), "{bad}");
        }
    }
}
