//! From Enter to an agent's first model call, through remote-llm and on the user's own machine.

mod local;

use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Link, Project, Relay, Reply, Server};

use self::local::LocalAgent;
use crate::Context;
use crate::findings::Findings;
use crate::measure::{percentile, show};
use crate::sync::{copy_tree, run};
use crate::table::Table;

/// Each with a model, and another to change to.
const AGENTS: [(&str, &str, &str); 3] = [
    ("claude", "claude-sonnet-5", "claude-opus-5-5"),
    ("codex", "gpt-5.5", "gpt-6.2-sol"),
    ("grok", "grok-4.5", "grok-4.6"),
];
/// Between two runs, and from the opening of a chat or a change of its options to a prompt.
const PAUSE: Duration = Duration::from_secs(3);
const TYPING: Duration = Duration::from_secs(1);
const FIRST_VISIT: Duration = Duration::from_secs(15);
const ALLOWANCE: Duration = Duration::from_millis(25);

/// A line's title, and the line whose local time it is judged by.
const LINES: [(&str, usize); 8] = [
    ("`-p`", 0),
    ("`-p` after an edit", 1),
    ("A chat's first prompt", 2),
    ("Its second", 3),
    ("After a change of effort", 2),
    ("After a change of model", 2),
    ("After a change to `ask`", 2),
    ("The first prompt ever, large tree, WAN", 2),
];

struct Bench<'a> {
    context: &'a Context,
    server: Server,
    token: String,
    calls: mpsc::Receiver<(Instant, String)>,
    prompts: std::cell::Cell<usize>,
}

#[derive(Default)]
struct Samples {
    local: [Vec<Duration>; 4],
    ours: [Vec<Duration>; LINES.len()],
}

pub fn measure(context: &Context) -> Result<Findings> {
    let interfaces = std::fs::read_to_string("/proc/net/route")?;
    ensure!(
        interfaces.lines().count() <= 1,
        "agents run only without a network; use scripts/bench"
    );
    let mut medians = Vec::new();
    for agent in AGENTS {
        let Samples { local, ours } = Bench::start(context).sample(agent)?;
        medians.push((local.map(|it| percentile(it, 0.5)), ours.map(|it| percentile(it, 0.5))));
    }

    let mut findings = Findings::of(Table::new(["Ours / local", "Claude", "Codex", "Grok"]));
    for (line, (title, peer)) in LINES.into_iter().enumerate() {
        let pairs = Vec::from_iter(medians.iter().map(|(local, ours)| (ours[line], local[peer])));
        let cells = pairs.iter().map(|(ours, local)| format!("{} / {}", show(*ours), show(*local)));
        findings.table.push([title.to_owned()].into_iter().chain(cells));
        if peer < 2 {
            let ratios =
                Vec::from_iter(pairs.iter().map(|(ours, local)| local.div_duration_f64(*ours)));
            let mean = ratios.iter().product::<f64>().cbrt();
            let is_met = mean >= 2.0 && ratios.iter().all(|ratio| *ratio > 1.0);
            let each = Vec::from_iter(ratios.iter().map(|ratio| format!("{ratio:.1}×"))).join(", ");
            findings.judge(
                title,
                "sooner with each, and 2× as a mean",
                format!("{each}; mean {mean:.1}×"),
                is_met,
            );
        } else if peer == 2 {
            let round_trip =
                if title.ends_with("WAN") { Link::WAN.round_trip } else { Duration::ZERO };
            let later = pairs.iter().map(|(ours, local)| ours.saturating_sub(*local)).max();
            let later = later.unwrap_or_default();
            let measured = format!("{} later at worst", show(later));
            findings.judge(
                title,
                "25 ms and one round trip later",
                measured,
                later <= ALLOWANCE + round_trip,
            );
        }
    }
    Ok(findings)
}

impl<'a> Bench<'a> {
    fn start(context: &'a Context) -> Self {
        let server = context.runtime.block_on(Server::builder().real_agents().start());
        let (called, calls) = mpsc::channel();
        server.provider.respond_with(move |request| {
            // Agents also ask for a title, with a small model or without their tools.
            if request.tools.len() > 1 && !request.model.ends_with("luna") {
                _ = called.send((Instant::now(), format!("{:?}", request.items)));
            }
            Some(Reply::new().text("That is all."))
        });
        let token = context.runtime.block_on(server.add_user("ann"));
        Self { context, server, token, calls, prompts: 0.into() }
    }

    fn sample(&self, (name, id, other): (&'static str, &'static str, &str)) -> Result<Samples> {
        let tree = self.context.trees(&["small"])[0];
        let (project, model) = (self.project(tree, &self.token)?, format!("--model={name}/{id}"));
        let commands =
            PathBuf::from(run(&mut std::process::Command::new("scripts/install-agents"))?.trim());
        let at_home = self.project(tree, &self.token)?;
        let local = LocalAgent::new((name, id), &commands, self.server.provider.url(), at_home)?;
        let mut samples = Samples::default();
        // The first round fills the caches on both sides.
        for round in 0..=self.context.options.runs {
            for line in [0, 1] {
                for project in [&project, local.project()].into_iter().filter(|_| line == 1) {
                    project.write("edited.txt", round.to_string());
                }
                samples.local[line].push(self.time_run(|text| local.print_mode(text))?);
                let ours = |text: &str| Ok(project.command(&[&model, "-p", text]).into_std());
                samples.ours[line].push(self.time_run(ours)?);
                sleep(PAUSE);
            }
            if round == 0 {
                samples = Samples::default();
            }
        }
        for _ in 0..self.context.options.runs {
            let mut chat = local.open_chat()?;
            for line in [2, 3] {
                sleep(PAUSE);
                let (text, started) = (self.next_prompt(), Instant::now());
                chat.prompt(&text)?;
                samples.local[line].push(self.call_with(&text)? - started);
            }
            drop(chat);
            let changes = ["", "", "/effort low", &format!("/model {name}/{other}"), "/mode ask"];
            let mut terminal = Terminal::start(&project, &[&model]);
            for (line, change) in changes.into_iter().enumerate() {
                terminal.enter(change);
                samples.ours[2 + line].push(self.time_typed(&mut terminal, PAUSE)?);
            }
            self.leave(terminal);
        }
        samples.ours[7].push(self.time_first_visit(&model)?);
        Ok(samples)
    }

    fn time_first_visit(&self, model: &str) -> Result<Duration> {
        let runtime = &self.context.runtime;
        let mut project = self.project("large", &runtime.block_on(self.server.add_user("new")))?;
        project.git(&["config", "remote-llm.history", "false"]);
        run(&mut std::process::Command::new("sync"))?;
        let relay = runtime.block_on(Relay::shaped(self.server.gateway, Link::WAN));
        project.through(&relay);
        let mut terminal = Terminal::start(&project, &[model]);
        let taken = self.time_typed(&mut terminal, FIRST_VISIT);
        self.leave(terminal);
        taken
    }

    fn time_run(
        &self,
        command: impl Fn(&str) -> Result<std::process::Command>,
    ) -> Result<Duration> {
        let text = self.next_prompt();
        let (mut command, started) = (command(&text)?, Instant::now());
        run(&mut command)?;
        Ok(self.call_with(&text)? - started)
    }

    /// Enter comes `after` this long.
    fn time_typed(&self, terminal: &mut Terminal, after: Duration) -> Result<Duration> {
        let (text, answers) =
            (self.next_prompt(), |it: &Terminal| it.text().matches(" tokens\n").count());
        sleep(after - TYPING);
        terminal.paste(&text);
        sleep(TYPING);
        let (before, started) = (answers(terminal), Instant::now());
        terminal.press("\r");
        let taken = self.call_with(&text).with_context(|| terminal.text())? - started;
        while answers(terminal) == before {
            ensure!(started.elapsed().as_secs() < 60, "no answer came:\n{}", terminal.text());
            sleep(Duration::from_millis(20));
        }
        Ok(taken)
    }

    fn leave(&self, mut terminal: Terminal) {
        terminal.enter("/exit");
        self.context.runtime.block_on(terminal.exit_status());
        sleep(PAUSE);
    }

    fn call_with(&self, text: &str) -> Result<Instant> {
        loop {
            let (at, items) = self.calls.recv_timeout(Duration::from_secs(60))?;
            if items.contains(text) {
                return Ok(at);
            }
        }
    }

    fn next_prompt(&self) -> String {
        format!("Answer question {}.", self.prompts.replace(self.prompts.get() + 1))
    }

    fn project(&self, tree: &str, token: &str) -> Result<Project> {
        let project = Project::new(&self.server, token);
        copy_tree(&self.context.options.trees_directory.join(tree), project.root())?;
        Ok(project)
    }
}
