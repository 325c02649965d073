//! A disk fills up on one end. Each test leaves a little more room every round, so that the
//! writes of a turn fail one after another.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use remote_llm_tests::{Output, Project, Reply, Server, eventually, in_own_namespaces};

/// A small tmpfs, which only the test's own mount namespace has.
const SMALL: &str = "/tmp/small-disk";
const PAGE: u64 = 4096;

#[tokio::test]
async fn on_the_client() {
    if has_small_disk().await {
        let server = Server::start().await;
        let project = Project::below(SMALL.as_ref(), &server, &server.add_user("ann").await);
        sweep(&server, &project).await;
    }
}

#[tokio::test]
async fn under_the_workspaces() {
    if has_small_disk().await {
        let server =
            Server::builder().variable("WORKSPACES_DIR", format!("{SMALL}/w")).start().await;
        sweep(&server, &Project::new(&server, &server.add_user("ann").await)).await;
    }
}

#[tokio::test]
async fn under_the_store() {
    if has_small_disk().await {
        let server =
            Server::builder().variable("DATA_FILE", format!("{SMALL}/d/store")).start().await;
        let token = server.add_user("ann").await;
        let project = Project::new(&server, &token);
        server.provider.respond_with(|_| Some(Reply::new().text("Hello.")));
        let mut refusals = 0;
        for room in (0..60).step_by(3) {
            fill(room);
            let output = project.run(&["--model", "gpt", "-p", "Hello."]).await;
            refusals += usize::from(refused_clearly(&output));
            free();
        }
        assert!(refusals > 0);
        eventually("every call to be charged", async || {
            let used = server.get(&token, "/v1/me").await.1["tokensUsed"].as_u64()?;
            (used >= server.provider.served().total()).then_some(())
        })
        .await;
    }
}

async fn sweep(server: &Server, project: &Project) {
    project.write("notes.txt", "start\n");
    project.run(&["exec", "--", "true"]).await.success();
    let [copy] = server.copies().try_into().unwrap();
    let (mut refusals, mut successes) = (0, 0);
    for room in 0..200 {
        let (mine, theirs) = (format!("mine-{room}"), format!("theirs-{room}"));
        let mut noise = vec![0; 10_000];
        fastrand::fill(&mut noise);
        project.write(&mine, &noise);
        let before = project.read("notes.txt");

        fill(room);
        let script =
            format!("echo {room} >>notes.txt; head -c 10000 /dev/urandom >{theirs} || true");
        let output = project.run(&["exec", "--", "sh", "-c", &script]).await;
        let made = fs::read(copy.join(&theirs)).ok();
        let notes = if made.is_some() { format!("{before}{room}\n") } else { before.clone() };
        let local = project.read("notes.txt");
        assert!(local == before || local == notes, "{local:?} is half written");
        free();

        let case = format!("with {room} pages free: {output:?}");
        if output.code == 3 {
            project.run(&["apply"]).await.success();
        }
        let next = project.run(&["exec", "--", "true"]).await;
        assert_eq!(next.code, 0, "{next:?}, after a turn {case}");
        assert_eq!(project.read("notes.txt"), notes, "{case}");
        assert!(fs::read(project.root().join(&theirs)).ok() == made, "{case}");
        for root in [project.root(), &copy] {
            assert!(fs::read(root.join(&mine)).unwrap() == noise, "{case}");
        }
        let files = fs::read_dir(project.root()).unwrap().map(|file| file.unwrap().file_name());
        let known = |name: &str| {
            [".git", "mine-", "theirs-", "notes"].iter().any(|it| name.starts_with(it))
        };
        let strays: Vec<_> = files.filter(|name| !known(name.to_str().unwrap())).collect();
        assert!(strays.is_empty(), "{strays:?} after a turn {case}");

        *if refused_clearly(&output) { &mut refusals } else { &mut successes } += 1;
        if successes >= 5 && room > 25 {
            return assert!(refusals > 0);
        }
    }
    panic!("no amount of room was enough");
}

#[track_caller]
fn refused_clearly(output: &Output) -> bool {
    let names_the_cause =
        ["No space left", "disk is full"].iter().any(|it| output.stderr.contains(it));
    assert!(output.code == 0 || names_the_cause, "{output:?}");
    assert!(!output.stderr.contains(&format!("{SMALL}/w/")), "{output:?}");
    output.code != 0
}

/// Takes all but `room` pages of the small disk.
fn fill(room: u64) {
    let mut file = File::create(Path::new(SMALL).join("filler")).unwrap();
    while file.write_all(&[0; 16 * PAGE as usize]).is_ok() {}
    file.set_len(file.metadata().unwrap().len() - room * PAGE).unwrap();
}

fn free() {
    fs::remove_file(Path::new(SMALL).join("filler")).unwrap();
}

async fn has_small_disk() -> bool {
    in_own_namespaces(&["--size", "16777216", "--tmpfs", SMALL]).await
}
