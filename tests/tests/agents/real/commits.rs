//! A real agent's commits come home.

use remote_llm_tests::{Hold, Project, Reply};

use super::setting::Setting;

const TWO_COMMITS: &str = "git switch -qc feature && echo one >>a && git commit -qam One && \
    echo two >c && git add c && git commit -qm Two && git log --format=%H";

fn state(project: &Project) -> String {
    project.git(&["status", "--short", "--branch"]) + &project.git(&["for-each-ref", "refs/heads"])
}

/// The agent has seen the same hashes as the project has now.
fn assert_same_hashes(setting: &Setting) {
    for hash in setting.project.git(&["log", "--format=%H"]).lines() {
        assert!(setting.last_call().mentions(hash), "{hash} is not the agent's");
    }
}

pub async fn commits_and_a_rebase_come_back_and_can_be_undone(setting: Setting) {
    let project = &setting.project;
    project.write("a", "a\n");
    project.commit();
    let start = state(project);
    let log = |revision| project.git(&["log", "--format=%s by %an and %ce", revision]);
    let by_ann = |subjects: &[&str]| {
        String::from_iter(subjects.iter().map(|it| format!("{it} by Ann and ann@example.test\n")))
    };

    setting.script([setting.runs(TWO_COMMITS)]);
    setting.run(&["-p", "Commit."]).await.success();
    assert_same_hashes(&setting);
    assert_eq!(log("HEAD"), by_ann(&["Two", "One", "Work"]));
    assert_eq!(project.git(&["status", "--short", "--branch"]), "## feature\n");
    project.run(&["undo"]).await.success();
    assert_eq!(state(project), start);
    project.run(&["apply", "--redo"]).await.success();

    project.git(&["switch", "--quiet", "main"]);
    project.write("b", "b\n");
    project.commit();
    project.git(&["switch", "--quiet", "feature"]);
    let before_rebase = state(project);
    setting.script([setting.runs("git rebase -q main && git log --format=%H")]);
    setting.run(&["-p", "Rebase."]).await.success();
    assert_same_hashes(&setting);
    assert_eq!(log("HEAD"), by_ann(&["Two", "One", "Work", "Work"]));
    assert_eq!(project.git(&["status", "--short", "--branch"]), "## feature\n");
    project.run(&["undo"]).await.success();
    assert_eq!(state(project), before_rebase);

    let hold = Hold::new();
    setting.server.provider.push(setting.runs("echo three >>a && git commit -qam Three"));
    setting.server.provider.push(Reply::new().hold(&hold).text("done"));
    let client = project.spawn(&["--model", &setting.model(), "-p", "Commit again."]);
    hold.reached().await;
    project.write("c", "mine\n");
    project.commit();
    hold.release();
    let said = client.finish().await.success().stderr;
    let kept =
        project.git(&["for-each-ref", "--format=%(refname)", "refs/remote-llm/turn-3-*/heads/*"]);
    assert!(said.contains(kept.trim()), "{said}");
    assert_eq!(log(kept.trim()), by_ann(&["Three", "Two", "One", "Work"]));
    assert_eq!(log("feature"), by_ann(&["Work", "Two", "One", "Work"]));
    assert_eq!((&*project.read("a"), &*project.read("c")), ("a\none\nthree\n", "mine\n"));
}
