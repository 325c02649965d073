//! `remote-llm files`, which needs no server.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use remote_llm_tests::{Output, Project};

use super::write_all;

async fn files(project: &Project) -> Vec<String> {
    project.run(&["files"]).await.success().stdout.lines().map(str::to_owned).collect()
}

async fn skipped(project: &Project) -> Vec<String> {
    let output = project.run(&["files", "--skipped"]).await.success();
    output.stdout.lines().map(|line| line.replace('\t', ": ")).collect()
}

#[tokio::test]
async fn ignore_patterns_mean_what_they_do_to_git_also_without_it() {
    let project = Project::offline();
    project.write(".gitignore", "data/*\nscripts/*\n!scripts/run.sh\nbuild/\n!build/keep.bin\n");
    write_all(
        &project,
        &["data/a", "src/p/data/x.py", "scripts/run.sh", "scripts/junk", "build/keep.bin"],
    );
    let expected = [".gitignore", "scripts/run.sh", "src/p/data/x.py"];
    assert_eq!(files(&project).await, expected);
    fs::remove_dir_all(project.root().join(".git")).unwrap();
    assert_eq!(files(&project).await, expected);
}

#[tokio::test]
async fn the_users_own_ignore_file_counts_from_when_it_appears() {
    let project = Project::offline();
    write_all(&project, &["a.mine", "b.theirs"]);
    assert_eq!(files(&project).await, ["a.mine", "b.theirs"]);
    fs::write(project.home().join("ignored"), "*.mine\n").unwrap();
    project.git(&["config", "--global", "core.excludesFile", "~/ignored"]);
    assert_eq!(files(&project).await, ["b.theirs"]);
}

#[tokio::test]
async fn what_git_does_not_track_is_filtered_harder() {
    let project = Project::offline();
    write_all(&project, &["vendor/lib.go", "fixtures/.env"]);
    project.write("big.tracked", vec![1; 2 << 20]);
    project.write("huge.tracked", vec![1; (16 << 20) + 1]);
    project.commit();
    write_all(
        &project,
        &[".env", ".env.example", "web/node_modules/a/b.js", "go/go.mod", "go/vendor/a.go"],
    );
    write_all(&project, &["prod.auto.tfvars.json", ".docker/config.json", "src/credentials.go"]);
    write_all(&project, &["py/pyvenv.cfg", "py/lib/a.py"]);
    project.write("deploy.txt", "-----BEGIN OPENSSH PRIVATE KEY-----\nmade up\n");
    project.write("big.untracked", vec![1; (1 << 20) + 1]);
    assert_eq!(
        files(&project).await,
        [
            ".env.example",
            "big.tracked",
            "fixtures/.env",
            "go/go.mod",
            "src/credentials.go",
            "vendor/lib.go"
        ]
    );
    let expected = [
        ".docker/config.json: looks like a secret",
        ".env: looks like a secret",
        "big.untracked: larger than 1 MiB",
        "deploy.txt: looks like a secret",
        "go/vendor/: a dependency tree",
        "huge.tracked: larger than 16 MiB",
        "prod.auto.tfvars.json: looks like a secret",
        "py/: a dependency tree",
        "web/node_modules/: a dependency tree",
    ];
    assert_eq!(skipped(&project).await, expected);
}

#[tokio::test]
async fn our_own_ignore_file_has_the_last_word_however_it_was_saved() {
    let project = Project::offline();
    project.write(".gitignore", "build/\n");
    write_all(&project, &["private/tracked", "code"]);
    project.commit();
    write_all(&project, &[".env.test", "build/schema.json", "build/other", "cache/.env"]);
    let rules = "private/\r\n\r\n# A comment\r\n!.env.test  \r\n!build/schema.json\r\n!cache/";
    let marked = format!("\u{feff}{rules}");
    let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [rules.replace('\r', "").as_bytes(), marked.as_bytes(), &wide] {
        project.write(".remotellmignore", content);
        let expected = [".env.test", ".gitignore", ".remotellmignore", "build/schema.json", "code"];
        assert_eq!(files(&project).await, expected);
    }
    fs::remove_file(project.root().join(".remotellmignore")).unwrap();
    symlink("code", project.root().join(".remotellmignore")).unwrap();
    assert!(project.run(&["files"]).await.exits(1).stderr.contains("cannot read .remotellmignore"));
}

#[tokio::test]
async fn a_nested_repository_has_its_own_rules() {
    let project = Project::offline();
    project.write(".gitignore", "*.log\n");
    project.write("inner/.gitignore", "*.out\n");
    write_all(&project, &["a.log", "inner/a.log", "inner/a.out", "inner/forced.out"]);
    project.git(&["-C", "inner", "init", "--quiet"]);
    project.git(&["-C", "inner", "add", "--force", "forced.out"]);
    let expected = [".gitignore", "inner/.gitignore", "inner/a.log", "inner/forced.out"];
    assert_eq!(files(&project).await, expected);
}

#[tokio::test]
async fn a_workspace_inside_a_repository_obeys_the_rules_above_it() {
    let project = Project::offline();
    project.write(".gitignore", "*.log\n/apps/web/local\n/other\n");
    project.write("apps/.gitignore", "web/*.tmp\n");
    write_all(&project, &["apps/web/code", "apps/web/other"]);
    project.commit();
    write_all(&project, &["apps/web/a.log", "apps/web/local", "apps/web/a.tmp", "apps/web/new"]);
    let output = project.run(&["--workspace", "apps/web", "files"]).await.success();
    assert_eq!(output.stdout, "code\nnew\nother\n");
}

#[tokio::test]
async fn odd_links_and_names_are_skipped_with_a_reason() {
    let project = Project::offline();
    write_all(&project, &["AGENTS.md", ".Git/config"]);
    let links = [("CLAUDE.md", "AGENTS.md"), ("dangling", "none"), ("loop", "loop"), ("self", ".")];
    for (link, target) in links.into_iter().chain([("out", "../home"), ("root", "/")]) {
        symlink(target, project.root().join(link)).unwrap();
    }
    fs::write(project.root().join(OsStr::from_bytes(b"caf\xe9")), "").unwrap();
    let mut pipe = tokio::process::Command::new("mkfifo");
    pipe.arg(project.root().join("pipe"));
    Output::of(pipe).await.success();
    assert_eq!(files(&project).await, ["AGENTS.md", "CLAUDE.md", "dangling", "loop", "self"]);
    let expected = [
        ".Git: a name that cannot be synced",
        "caf\u{fffd}: a name that cannot be synced",
        "out: a link that may lead out of the project",
        "pipe: not a file or a link",
        "root: a link that may lead out of the project",
    ];
    assert_eq!(skipped(&project).await, expected);
}

#[tokio::test]
#[ignore = "needs the kernel's sources"]
async fn the_kernels_tools_are_selected_as_git_lists_them() {
    let project = Project::offline();
    let mut unpack = tokio::process::Command::new("tar");
    unpack.args(["-xf", "/usr/src/linux-source-6.1.tar.xz", "--strip-components=1"]);
    let status = unpack.arg("linux-source-6.1/tools").current_dir(project.root()).status().await;
    assert!(status.unwrap().success(), "install Debian's linux-source-6.1");
    // While nothing is tracked, two large files and a private key stay.
    let filtered = ["/icelakex/uncore-other.json", "/radix-tree/maple.c", "/sgx/sign_key.pem"];
    for (step, kept) in [(&["status"][..], &filtered[..]), (&["add", "--all", "--force"], &[])] {
        project.git(step);
        let listed = project.git(&["ls-files", "-co", "--exclude-standard"]);
        let mut listed: Vec<_> = listed.lines().collect();
        listed.retain(|path| !kept.iter().any(|ending| path.ends_with(ending)));
        listed.sort_unstable();
        assert!(listed.len() > 6000);
        assert_eq!(files(&project).await, listed);
    }
}
