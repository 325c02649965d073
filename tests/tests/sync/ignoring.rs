//! Both ends agree on what is ignored, and nothing crosses that line unseen.

use std::fs;

use super::{World, write_all};

#[tokio::test]
async fn a_move_to_where_nothing_comes_back_from_waits_and_names_the_place() {
    let world = World::new().await;
    let project = &world.project;
    project.write(".gitignore", "lib/\n");
    let code = "one = 1\ntwo = 2\nthree = 3\nfour = 4\n";
    project.write("src/edited.py", code);
    write_all(project, &["src/new.py", "settings", "package/deep/a.py", "spare"]);
    project.commit();
    world.shell("mkdir -p src/lib/old; cp spare src/lib/old/").await;
    for (command, path, place) in [
        ("mv src/new.py src/lib/", "src/new.py", "src/lib/new.py"),
        ("mv settings .env.local", "settings", ".env.local"),
        ("mv package src/lib/", "package/deep/a.py", "src/lib/package/deep/a.py"),
        (
            "cd src; mv edited.py lib; sed -i s/4/5/ lib/edited.py",
            "src/edited.py",
            "src/lib/edited.py",
        ),
    ] {
        let said = project.run(&["exec", "--", "sh", "-ec", command]).await.exits(3).stderr;
        assert!(said.contains(&format!("it was moved to {place}, which stays")), "{said}");
        assert!(project.exists(path) && !project.exists(place));
    }
    // A copy that was made earlier does not make a deletion a move.
    project.run(&["apply", "--reject"]).await;
    project.run(&["exec", "rm", "spare"]).await;
    assert!(!project.exists("spare"));
    project.run(&["get", "src/lib/new.py"]).await.success();
    assert_eq!(project.read("src/lib/new.py"), "src/new.py\n");
}

#[tokio::test]
async fn what_an_upload_stops_ignoring_stays_in_the_copy_until_it_is_written_again() {
    let world = World::new().await;
    let project = &world.project;
    write_all(project, &["readme"]);
    project.commit();
    project.git(&["switch", "--quiet", "--create", "web"]);
    project.write("web/.gitignore", "dist\n");
    project.commit();
    world.shell("mkdir -p web/dist/empty; echo 1 >web/dist/a.js; echo 2 >web/dist/b.js").await;
    project.git(&["switch", "--quiet", "main"]);
    for mode in ["read-only", "auto"] {
        let output = project.run(&["--mode", mode, "exec", "cat", "web/dist/a.js"]).await.success();
        assert_eq!((&*output.stdout, &*output.stderr), ("1\n", ""));
        assert!(!project.exists("web"));
    }
    world.shell("echo 3 >web/dist/b.js").await;
    assert!(project.read("web/dist/b.js") == "3\n" && !project.exists("web/dist/a.js"));
}

#[tokio::test]
async fn rules_that_are_not_among_the_files_hold_in_the_copy_too() {
    let world = World::new().await;
    let project = &world.project;
    project.write(".git/info/exclude", "# Mine\r\ndist/\r\n.remotellmignore\r\n");
    project.write(".remotellmignore", "scratch\n");
    project.write(".gitignore", "*.log\n/apps/web/built\n");
    project.write("out/.gitignore", "*\n");
    write_all(project, &["apps/web/code", "inner/code"]);
    project.git(&["-C", "inner", "init", "--quiet"]);
    project.git(&["add", "apps"]);
    fs::write(project.home().join("ignored"), "*.tmp\n").unwrap();
    project.git(&["config", "--global", "core.excludesFile", "~/ignored"]);

    let outputs = ["dist/app", "out/app", "a.tmp", "scratch"];
    let build =
        format!("mkdir -p dist; for f in {}; do echo x >>$f; cat $f; done", outputs.join(" "));
    for round in 1..=2 {
        let output = world.shell(&build).await;
        assert_eq!((output.stdout.lines().count(), &*output.stderr), (4 * round, ""));
    }
    assert!(outputs.iter().all(|path| !project.exists(path)));
    world.shell("echo x >inner/a.log").await;
    assert!(project.exists("inner/a.log"));

    let in_folder =
        ["--workspace", "apps/web", "exec", "--", "sh", "-c", "echo x >>built; cat built"];
    project.run(&in_folder).await.success();
    assert_eq!(project.run(&in_folder).await.success().stdout, "x\nx\n");
    assert!(!project.exists("apps/web/built"));

    project.write(".git/info/exclude", "");
    world.shell("test -f dist/app").await;
    assert!(!project.exists("dist"));
}

#[tokio::test]
async fn source_in_a_folder_with_a_dependencys_name_travels_both_ways() {
    let world = World::new().await;
    let project = &world.project;
    write_all(project, &["go.mod", "internal/pods/list.go", "vendor/modules.txt"]);
    project.commit();
    let mine = ["internal/pods/watch.go", "vendor/new.go", "shop/vendor/page.go"];
    write_all(project, &mine);
    let theirs = ["internal/pods/agent.go", "vendor/more.go", "api/pods/new.go"];
    world
        .shell(&format!("cat {}; mkdir -p api/pods; touch {}", mine.join(" "), theirs.join(" ")))
        .await;
    assert!(theirs.iter().all(|path| project.exists(path)));
    world.assert_in_step(&world.copy());
}

#[tokio::test]
async fn the_copy_follows_the_project_after_a_file_has_outgrown_what_can_come_back() {
    let world = World::new().await;
    let project = &world.project;
    write_all(project, &["data/big", "link"]);
    project.commit();
    for size in [17, 18] {
        let said = world
            .shell(&format!("truncate -s {size}M data/big; ln -sf /etc/hosts link"))
            .await
            .stderr;
        assert!(said.contains("data/big: larger than") && said.contains("link: a link"), "{said}");
        assert_eq!(world.shell("cat data/big link").await.stdout, "data/big\nlink\n");
        world.assert_in_step(&world.copy());
    }
    let said = project.run(&["get", "--force", "link"]).await.exits(1).stderr;
    assert!(said.contains("it is a link to /etc/hosts"), "{said}");
    project.run(&["get", "--force", "data/big"]).await.success();
    assert_eq!(project.root().join("data/big").metadata().unwrap().len(), 18 << 20);
}
