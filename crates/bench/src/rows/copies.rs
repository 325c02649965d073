//! A further copy of a project, beside a new worktree on the user's own machine.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result};
use remote_llm_tests::{Project, Server};

use crate::Context;
use crate::findings::Findings;
use crate::measure::{percentile, show, time};
use crate::sync::{copy_tree, run, shell};
use crate::table::Table;

/// 300 packages of 100 files each, as archives in the project, so that no registry is needed.
const ADD_PACKAGES: &str = r#"
mkdir -p packs .remote-llm; echo node_modules >>.gitignore; echo '{}' >package.json
for n in $(seq 300); do
  mkdir -p package/lib; echo "{\"name\": \"p$n\", \"version\": \"1.0.0\"}" >package/package.json
  seq -f "exports.value%g = 'of package $n';" 9900 | split -l 100 - package/lib/
  tar -czf packs/p$n.tgz package; rm -r package
done
HOME=$PWD/../home npm install --offline --no-audit --no-fund ./packs/*.tgz; rm -r node_modules
echo 'npm ci --offline --no-audit --no-fund' >.remote-llm/setup"#;

pub fn measure(context: &Context) -> Result<Findings> {
    let server = context.runtime.block_on(Server::builder().scripted_agent().start());
    let project = Project::new(&server, &context.runtime.block_on(server.add_user("ann")));
    copy_tree(&context.options.trees_directory.join(context.trees(&["large"])[0]), project.root())?;
    let mut findings = Findings::of(Table::new(["", "On your machine", "remote-llm"]));
    let mut compare = |title: &str, factor: f64, [theirs, ours]: [Duration; 2]| {
        findings.table.push([title, &show(theirs), &show(ours)]);
        let ratio = theirs.div_duration_f64(ours);
        findings.judge(title, &format!("{factor}×"), format!("{ratio:.2}×"), ratio >= factor);
    };

    let [bare, status] = race(context, &project, "bare", "true")?;
    compare("A new copy, until a command has run", 4.0, bare);
    compare("The first `git status` in it", 1.0, status);
    shell(project.root(), ADD_PACKAGES)?;
    project.commit();
    let [with_packages, _] = race(context, &project, "packages", "sh .remote-llm/setup")?;
    compare("A new copy with 30,000 files of packages", 10.0, with_packages);
    Ok(findings)
}

/// Each side's time for a copy, and then for `git status` in it. `set_up` runs in the worktree.
fn race(
    context: &Context,
    project: &Project,
    name: &str,
    set_up: &str,
) -> Result<[[Duration; 2]; 2]> {
    let mut samples: [[Vec<Duration>; 2]; 2] = Default::default();
    // The first round fills the caches on both sides.
    for round in 0..=context.options.runs {
        let (tree, session) = (format!("../{name}-{round}"), format!("--session={name}-{round}"));
        let at_home = |line: &str| {
            let mut command = Command::new("sh");
            command.args(["-ec", line]).current_dir(project.root()).env("HOME", project.home());
            run(&mut command).map(drop)
        };
        let ours = |words: &[&str]| {
            run(project.command(&[&[&*session, "exec", "--"], words].concat()).as_std_mut())
                .map(drop)
        };
        let steps: [&dyn Fn() -> Result<()>; 4] = [
            &|| at_home(&format!("git worktree add -q --detach {tree}; cd {tree}; {set_up}")),
            &|| at_home(&format!("git -C {tree} status")),
            &|| ours(&["true"]),
            &|| ours(&["git", "status"]),
        ];
        for (index, step) in steps.into_iter().enumerate() {
            if index % 2 == 0 {
                shell(project.root(), "sync")?;
            }
            let taken = time(step).with_context(|| format!("in step {index}"))?.wall;
            samples[index % 2][index / 2].extend((round > 0).then_some(taken));
        }
    }
    Ok(samples.map(|sides| sides.map(|times| percentile(times, 0.5))))
}
