//! Commits that wait for the user, and those that are refused.

use remote_llm_tests::terminal::Terminal;

use super::{Desk, STATE, TWO_COMMITS, desk};

#[tokio::test]
async fn what_could_cost_or_endanger_the_user_waits_until_they_accept_it() {
    let files = [("a", "a\n"), ("private", "stays\n"), (".remotellmignore", "private\n")];
    let desk = Desk::with(&files).await;
    desk.home(
        "git config filter.upper.clean 'tr a-z A-Z'; echo '*.up filter=upper' >.gitattributes
         git add .; git commit -qm Pushed; git update-ref refs/remotes/origin/main HEAD
         git switch -qc side; echo side >>a; git commit -qam Side
         git switch -qc local main; echo local >>a; git commit -qam Local",
    );
    let before = desk.state();
    let aside = |work: &str| {
        format!("git switch -qc aside; {work}; git commit -qm Aside; git switch -q local")
    };
    let stage =
        |id: &str, path: &str| format!("git update-index --add --cacheinfo 100644,{id},{path}");
    let aside_unseen = |work: &str| {
        format!(
            "{work}; git branch aside $(git commit-tree -p HEAD -m Aside $(git write-tree)); git read-tree HEAD"
        )
    };
    for (script, reason) in [
        ("git branch -f main main~1".to_owned(), "main would lose commits that a remote has"),
        ("git branch -qD side".to_owned(), "a commit that is nowhere else would be dropped"),
        ("git reset -q --hard HEAD~1".to_owned(), "a commit that is nowhere else would be dropped"),
        (aside("echo x >.envrc; git add .envrc"), "they change .envrc, and shell settings can run"),
        ("echo x >.envrc; git stash -qu".to_owned(), "they change .envrc"),
        (aside("ln -s /etc/hostname link; git add link"), "the link leads out of the project"),
        (aside("echo raw >b.up; git add b.up"), "they store b.up without its upper filter"),
        (
            aside_unseen(&stage("$(git rev-parse :a)", "private")),
            "they change private, and a local file",
        ),
        (
            aside_unseen(&stage("$(git rev-parse HEAD:private)", "public")),
            "they fill public with content",
        ),
    ] {
        let output = desk.exec(&format!("set -e; {script}")).await;
        assert!(output.code == 3 && output.stderr.contains(reason), "{script}: {output:?}");
        assert_eq!(desk.state(), before, "{script}");
        desk.run("apply").await.success();
        assert_ne!(desk.state(), before, "{script}");
        desk.home("git reflog expire --expire=now HEAD local main; git prune");
        desk.run("undo").await.success();
        assert_eq!(desk.state(), before, "{script}");
    }

    desk.turn("git reset -q --hard HEAD~1", |_| {}).await.exits(3);
    assert!(desk.agent_hears(&["not yet accepted your earlier commits", "nowhere else"]).await);
    desk.run("apply --reject").await.success();
    assert_eq!(desk.state(), before);
    desk.agrees_with_the_copy().await;
}

#[tokio::test]
async fn a_stand_in_is_never_committed_and_the_missing_file_is_named() {
    let desk = Desk::with(&[("a", "a\n"), (".remotellmignore", "private\n")]).await;
    desk.home("git switch -qc side; echo mine >private; echo side >a; git add .; git commit -qm Side; git switch -q main");
    let said = desk.exec("git switch -q side").await.stderr;
    assert!(said.contains("private  not updated"), "{said}");
    desk.home("git switch -qf main");

    let script = "git switch -qf side; git show HEAD:private >~/text
        git update-index --cacheinfo 100644,$(git hash-object -w ~/text),private; git commit -qm Over";
    let said = desk.exec(script).await.stderr;
    assert!(said.contains("with its stand-in") && desk.project.read("a") == "a\n", "{said}");
    desk.run("apply --redo").await;
    assert_eq!(desk.home("git show side:private"), "mine");
}

#[tokio::test]
async fn commits_and_switches_work_after_a_checkout_that_adds_a_withheld_path() {
    let desk = Desk::with(&[("a", "a\n"), (".remotellmignore", "private\n")]).await;
    desk.home(
        "git switch -qc side; echo mine >private; git add .; git commit -qm Side
         git switch -q main",
    );
    let script = "set -e; git switch -q side; echo more >>a; git commit -qam More
        git switch -q main; git merge -q side; git status --short";
    assert_eq!(desk.exec(script).await.success().stdout, "");
    assert_eq!(desk.home("git log -1 --format=%s main; git show main:private"), "More\nmine");
}

#[tokio::test]
async fn the_files_of_another_branch_wait_if_head_cannot_follow() {
    let desk = desk().await;
    desk.home("git switch -qc side; echo side >a; git commit -qam Side; git switch -q main");
    let mine = |project: &_| drop(super::at_home(project, "git commit -q --allow-empty -m Mine"));
    desk.turn("git switch -q side", mine).await.exits(3);
    assert_eq!(desk.home("git status -sb"), "## main");
}

#[tokio::test]
async fn a_rebase_of_the_users_own_settings_does_not_wait() {
    let desk = desk().await;
    desk.home(
        "git switch -qc topic; echo x >.envrc; git add .; git commit -qm Settings
         git switch -q main; echo more >>a; git commit -qam Main; git switch -q topic",
    );
    desk.turn("git rebase main", |_| {}).await.success();
    assert_eq!(desk.subjects("topic"), "Settings Main Work");
}

#[tokio::test]
async fn a_review_holds_the_refs_and_asks_about_them_after_the_files() {
    let desk = desk().await;
    let before = desk.state();
    let output =
        desk.project.run(&["--review", "exec", "--", "sh", "-c", TWO_COMMITS]).await.exits(3);
    assert!(output.stderr.contains("held for review") && desk.state() == before, "{output:?}");
    desk.run("apply a c").await.exits(3);
    assert_eq!(desk.subjects("--branches"), "Work");

    let mut terminal = Terminal::start(&desk.project, &["apply", "--review"]);
    terminal.shows("new branch feature").await;
    terminal.shows("Apply the commits?").await;
    terminal.stops_echoing().await;
    terminal.press("y");
    assert_eq!(terminal.exit_status().await, 0);
    assert_eq!(desk.home("git status -sb; git log --format=%s"), "## feature\nTwo\nOne\nWork");
    desk.agrees_with_the_copy().await;
}

#[tokio::test]
async fn what_is_refused_costs_only_the_commits_of_its_turn() {
    let desk = desk().await;
    let repository = format!("{STATE} -uno; git count-objects -v; git for-each-ref");
    let before = desk.home(&repository);
    let in_git = "tree=$(printf '100644 blob %s\\t.GIT' $(git rev-parse :a) | git mktree)
        git branch bad $(git commit-tree -p HEAD -m Bad $tree)";
    for (script, reason) in
        [(in_git, "hasDotgit"), ("git update-ref refs/heads/-f HEAD", "an option")]
    {
        let said = desk.exec(&format!("echo more >>made; {script}")).await.stderr;
        assert!(said.contains("refused, because") && said.contains(reason), "{said}");
        assert_eq!(desk.home(&repository), before);
    }
    assert_eq!(desk.project.read("made"), "more\nmore\n");
    desk.agrees_with_the_copy().await;
}
