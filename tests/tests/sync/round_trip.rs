//! What reaches the copy, and what comes back.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use remote_llm_tests::{Project, Server, eventually};

use super::{World, noise, write_all};

fn mode(project: &Project, path: &str) -> u32 {
    project.root().join(path).metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn what_git_tracks_travels_and_returns_whatever_the_rules_say() {
    let world = World::new().await;
    let (project, paths) = (&world.project, ["fixtures/a.log", "gen/deep/api.rs", "vendor/lib.go"]);
    project.write(".gitignore", "*.log\ngen/\n");
    write_all(project, &paths);
    project.git(&["add", "--force", "."]);
    world.shell(&format!("for f in {}; do echo more >>$f; done", paths.join(" "))).await;
    for path in paths {
        assert_eq!(project.read(path), format!("{path}\nmore\n"));
    }
}

#[tokio::test]
async fn bytes_modes_and_links_travel_unchanged() {
    let world = World::new().await;
    let project = &world.project;
    project.write("mixed", b"\xef\xbb\xbfa\r\nb\n\xe9\0");
    write_all(project, &["AGENTS.md", "run", "plain", "with \"odd\\ name\n", "cafe\u{301}.md"]);
    project.write("empty", "");
    symlink("AGENTS.md", project.root().join("CLAUDE.md")).unwrap();
    fs::set_permissions(project.root().join("run"), PermissionsExt::from_mode(0o755)).unwrap();
    world
        .shell(
            "test -x run; echo more >>CLAUDE.md; chmod +x plain; cp mixed copied; ln -s run link",
        )
        .await;
    world.shell("echo composed >caf\u{e9}.md").await;
    world.assert_in_step(&world.copy());
    assert_eq!(project.read("AGENTS.md"), "AGENTS.md\nmore\n");
    assert!(
        project.root().join("CLAUDE.md").is_symlink() && project.root().join("link").is_symlink()
    );
    assert_ne!(mode(project, "plain") & 0o100, 0);
    assert_eq!(world.shell("true").await.stderr, "");
}

#[tokio::test]
async fn git_tells_the_modes_that_a_filesystem_cannot() {
    let world = World::new().await;
    let project = &world.project;
    project.write("run", "#!/bin/sh\necho ran\n");
    symlink("run", project.root().join("link")).unwrap();
    project.git(&["add", "."]);
    project.git(&["update-index", "--chmod=+x", "run"]);
    project.git(&["config", "core.fileMode", "false"]);
    project.git(&["config", "core.symlinks", "false"]);
    fs::remove_file(project.root().join("link")).unwrap();
    project.write("link", "run");
    assert_eq!(world.shell("test -L link; ./link").await.stdout, "ran\n");
}

#[tokio::test]
async fn a_submodules_files_travel_and_no_git_entry_does() {
    let world = World::new().await;
    let (project, library) = (&world.project, Project::offline());
    write_all(&library, &["lib.c"]);
    library.commit();
    for path in ["vendor/full", "empty"] {
        let source = library.root().to_str().unwrap();
        project.git(&["-c", "protocol.file.allow=always", "submodule", "add", source, path]);
    }
    project.commit();
    project.git(&["submodule", "deinit", "--force", "empty"]);
    project.write("vendor/full/lib.c", "edited\n");
    let link = project.read("vendor/full/.git");
    world.shell("echo more >>vendor/full/lib.c; echo x >vendor/full/.git").await;
    assert_eq!(project.read("vendor/full/lib.c"), "edited\nmore\n");
    assert_eq!(project.read("vendor/full/.git"), link);
}

#[tokio::test]
async fn what_the_agent_makes_comes_back_unless_it_is_withheld() {
    let world = World::new().await;
    let project = &world.project;
    write_all(project, &["notes.txt"]);
    let command =
        "printf 'notes.txt\\ntarget/\\n' >.gitignore; head -c 2097152 /dev/urandom >big.lock
        echo KEY=1 >.env; truncate -s 17M huge; mkdir -p target node_modules/a
        echo built >target/app; chmod +x target/app; echo a >node_modules/a/a.js";
    let report = world.shell(command).await.stderr;
    for named in [".env", "looks like a secret", "huge", "larger than 16 MiB", "node_modules/"] {
        assert!(report.contains(named), "{named} is not in {report}");
    }
    assert!(project.exists("notes.txt") && project.exists("big.lock"));
    assert!([".env", "huge", "node_modules", "target"].iter().all(|path| !project.exists(path)));
    let later = world.shell("wc -c <big.lock; cat .env target/app node_modules/a/a.js").await;
    assert_eq!((&*later.stdout, &*later.stderr), ("2097152\nKEY=1\nbuilt\na\n", ""));

    for path in ["huge", "target", ".env"] {
        project.run(&["get", path]).await.success();
    }
    assert_eq!(project.root().join("huge").metadata().unwrap().len(), 17 << 20);
    assert_eq!(
        (&*project.read("target/app"), mode(project, "target/app") & 0o100),
        ("built\n", 0o100)
    );
    project.write(".env", "mine");
    assert!(project.run(&["get", ".env"]).await.exits(1).stderr.contains("--force"));
    assert_eq!(project.read(".env"), "mine");
    project.run(&["get", "--force", ".env"]).await.success();
    assert_eq!(project.read(".env"), "KEY=1\n");
}

#[tokio::test]
async fn get_follows_no_link_on_either_end() {
    let world = World::new().await;
    let project = &world.project;
    project.write(".gitignore", "/link\n/out\n");
    world.shell("ln -s /etc link; mkdir out; echo built >out/app").await;
    assert!(project.run(&["get", "link/passwd"]).await.exits(1).stderr.contains("cannot get"));
    symlink(project.home(), project.root().join("out")).unwrap();
    project.run(&["get", "out/app"]).await.exits(1);
    assert!(!project.exists("link") && !project.home().join("app").exists());
}

#[tokio::test]
async fn get_brings_no_settings_that_were_not_asked_for() {
    let world = World::new().await;
    world.project.write(".gitignore", "/out\n");
    world.shell("mkdir out; echo built >out/app; echo run >out/.envrc").await;
    assert!(world.project.run(&["get", "out"]).await.exits(1).stderr.contains("out/.envrc"));
    assert!(!world.project.exists("out"));
    world.project.run(&["get", "out", "--force"]).await.success();
    assert_eq!(world.project.read("out/.envrc"), "run\n");
}

#[tokio::test]
async fn a_background_write_and_a_local_edit_both_survive() {
    let world = World::new().await;
    let project = &world.project;
    project.write("both", "1\n2\n3\n4\n5\n");
    write_all(project, &["local"]);
    let later = "until [ -e ~/go ]; do sleep 0.05; done; sed -i s/5/five/ both; echo made >made";
    world.shell(&format!("({later}) >/dev/null 2>&1 &")).await;
    fs::write(world.copy().with_file_name("home").join("go"), "").unwrap();
    eventually("the write", async || {
        (fs::read(world.copy().join("made")).ok()? == b"made\n").then_some(())
    })
    .await;
    project.write("both", "one\n2\n3\n4\n5\n");
    project.write("local", "edited\n");
    assert_eq!(
        world.shell("cat both local made").await.stdout,
        "one\n2\n3\n4\nfive\nedited\nmade\n"
    );
    world.assert_in_step(&world.copy());
}

#[tokio::test]
async fn a_file_becomes_a_directory_and_back_on_either_side() {
    let world = World::new().await;
    let project = &world.project;
    project.write(".gitignore", "*.o\n");
    write_all(project, &["a", "b/file"]);
    world.shell("touch b/built.o").await;
    fs::remove_file(project.root().join("a")).unwrap();
    fs::remove_dir_all(project.root().join("b")).unwrap();
    write_all(project, &["a/file", "b"]);
    world.shell("test -f a/file -a -f b; rm -r a b; mkdir b; echo 1 >a; echo 2 >b/file").await;
    assert_eq!([project.read("a"), project.read("b/file")], ["1\n", "2\n"]);
    world.assert_in_step(&world.copy());
}

#[tokio::test]
async fn past_the_operators_cap_the_same_files_are_skipped_and_the_turn_runs() {
    let world = World::on(Server::builder().variable("SYNC_UNTRACKED_MAX_FILES", 2)).await;
    write_all(&world.project, &["z-tracked"]);
    world.project.commit();
    write_all(&world.project, &["c", "a", "d", "b"]);
    for _ in 0..2 {
        let output = world.shell("ls").await;
        assert_eq!(output.stdout, "a\nb\nz-tracked\n");
        assert!(output.stderr.contains("past the cap of 2 files"), "{output:?}");
    }
}

#[tokio::test]
async fn large_changes_go_both_ways_in_many_chunks() {
    let world = World::new().await;
    (0..24).for_each(|at| world.project.write(&format!("d{}/{at}", at % 5), noise(at, 600_000)));
    (0..700).for_each(|at| world.project.write(&format!("small/{at}"), at.to_string()));
    world.shell("for f in d*/* small/*; do echo more >>$f; done").await;
    assert_eq!(world.project.read("small/699"), "699more\n");
    world.assert_in_step(&world.copy());
}

#[tokio::test]
async fn without_sync_nothing_goes_up_or_comes_down() {
    let world = World::new().await;
    write_all(&world.project, &["local"]);
    world.shell("true").await;
    let output =
        world.project.run(&["--no-sync", "exec", "--", "sh", "-c", "ls -A; touch made"]).await;
    assert_eq!(output.success().stdout, "");
    world.shell("test ! -e made").await;
    assert!(!world.project.exists("made"));
}
