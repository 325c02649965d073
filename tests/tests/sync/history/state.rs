//! HEAD, the refs, the index and the settings.

use remote_llm_tests::Server;

use super::super::{World, noise, write_all};
use super::{VIEW, assert_same, here};

#[tokio::test]
async fn history_branches_and_tags_are_the_users_own() {
    let world = World::new().await;
    here(
        &world.project,
        "for n in 1 2 3; do echo $n >>file; git add file; git commit -qm $n; git tag -am $n v$n; done
         git remote add origin https://ann:swordfish@host.test/app.git
         git update-ref refs/remotes/origin/main HEAD~; git update-ref refs/remotes/origin/topic HEAD~2
         git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main
         git switch -qc theirs; echo barracuda >file; git commit -qam Theirs; git tag apart
         git update-ref refs/remotes/origin/theirs HEAD; git switch -q main; git branch -qD theirs
         git switch -qc topic; git branch -qu origin/topic; echo 4 >>file; git commit -qam 4
         echo barracuda >file; git stash -q; git config alias.mine barracuda
         echo barracuda >.git/hooks/pre-push",
    );
    assert_same(&world, VIEW).await;
    let reading = "git blame file; git describe; git diff main...HEAD; git log -p origin/HEAD";
    assert_same(&world, &format!("{reading}; git config user.name; git config user.email")).await;

    let rest =
        world.shell("git remote get-url origin; git tag; git branch -r; git stash list").await;
    let remotes = "  origin/HEAD -> origin/main\n  origin/main\n  origin/topic\n";
    assert_eq!(rest.stdout, format!("https://host.test/app.git\nv1\nv2\nv3\n{remotes}"));
    let all = "git cat-file --batch-all-objects --batch | cat - ~/.remote-llm/git/config";
    world.shell(&format!("! {all} | grep -aE 'barracuda|swordfish'")).await;
}

#[tokio::test]
async fn the_index_is_the_users_own_and_follows_it() {
    let world = World::new().await;
    let project = &world.project;
    write_all(project, &["edited", "deleted", "moved", "dir/same", "assumed", "q\"\\\n"]);
    project.git(&["add", "edited"]);
    assert!(assert_same(&world, VIEW).await.contains("(initial)"));
    for step in [
        "ln -s edited link; git add -A; git commit -qm First",
        "echo 1 >>edited; git add edited; echo 2 >>edited; git rm -q deleted; git mv moved there
         echo 1 >intended; git add -N intended; : >empty; git add empty; chmod +x dir/same
         git update-index --assume-unchanged assumed; echo 1 >>assumed",
        "git update-index --no-assume-unchanged assumed",
        "git add -A; git commit -qm Second; git switch -qc side HEAD~; echo 3 >>edited
         echo 3 >>deleted; git commit -qam Side; ! git merge -q main",
        "git merge --abort; git switch -q --detach; git branch -qD side",
        "git switch -q --orphan new",
    ] {
        here(project, step);
        assert_same(&world, &format!("{VIEW}; git status | tail -n +2")).await;
    }
}

#[tokio::test]
async fn line_endings_filters_and_ignore_rules_mean_the_same() {
    let world = World::new().await;
    let project = &world.project;
    project.write("logo.png", noise(1, 5000));
    here(
        project,
        r"printf '1\r\n' >stored-crlf; git add stored-crlf; git config core.autocrlf true
          git config core.safecrlf false; git lfs install --local; git lfs track '*.png'
          git config filter.tidy.clean expand; echo '*.c filter=tidy' >>.gitattributes
          printf '1\r\n2\r\n' | tee same >edited; printf '\tx\n' >main.c; git add -A; git commit -qm Work
          printf '1\r\ntwo\r\n' >edited; echo built >>.git/info/exclude",
    );
    let status = assert_same(&world, "touch built logo.png main.c; git status --short").await;
    assert_eq!(status, " M edited\n");
    world.shell("echo x >logo.png; git checkout -q logo.png").await;
    assert!(std::fs::read(project.root().join("logo.png")).unwrap() == noise(1, 5000));
}

#[tokio::test]
async fn a_repository_that_the_agent_removes_comes_back_also_for_a_read_only_turn() {
    let world = World::new().await;
    write_all(&world.project, &["file"]);
    world.project.commit();
    world.project.write("file", "edited");
    // The first removal may overlap the set-up in the background, and the second leaves half.
    let removals = "git config user.name Other; rm -rf ~/.remote-llm || :; git status --short
        rm -f ~/.remote-llm/git/index ~/.remote-llm/git/remote-llm/rules; git status --short
        flock /sandbox/history rm -rf .git ~/.remote-llm; /usr/bin/git init -q";
    assert_eq!(world.shell(removals).await.stdout, " M file\n M file\n");
    let script = "! touch /sandbox/history/x; bash -lc 'git status --short'";
    let output = world.project.run(&["--mode=read-only", "exec", "--", "sh", "-ec", script]).await;
    assert_eq!(output.success().stdout, " M file\n");
}

#[tokio::test]
async fn it_works_without_a_sandbox_too() {
    let world = World::on(Server::builder().variable("SANDBOX", "off")).await;
    for text in ["1", "2"] {
        world.project.write("file", text);
        world.project.commit();
        assert_same(&world, VIEW).await;
    }
}

#[tokio::test]
async fn a_program_that_bypasses_the_wrapper_gets_the_repository_too() {
    let world = World::new().await;
    write_all(&world.project, &["file"]);
    world.project.commit();
    let poll = "until /usr/bin/git rev-parse -q --verify HEAD; do sleep 0.05; done";
    assert_eq!(world.shell(poll).await.stdout, world.project.git(&["rev-parse", "HEAD"]));
}
