//! What may not travel as a file does not travel as history.

use std::path::Path;

use fastrand::Rng;
use remote_llm_tests::Server;

use super::super::World;
use super::{assert_same, here, run};

const KEY: &str = "-----BEGIN EC PRIVATE KEY-----";

async fn world_with_small_cap() -> World {
    let world = World::on(Server::builder().variable("SYNC_MAX_FILE_BYTES", "10K")).await;
    // Until its first prompt is refused, a client goes by the default caps.
    world.shell("true").await;
    world
}

/// All that the server has of the user below `directory`, unpacked: plain files, the chunks in the
/// content store, and each object of each git pack, under whatever name it is kept.
fn all_content(world: &World, directory: &Path) -> String {
    let script = format!(
        r#"scratch=$(mktemp -d); git init -q --bare $scratch; export GIT_DIR=$scratch
        find '{}' -type f | while read -r file; do
          cat "$file" 2>/dev/null || continue
          case $(head -c4 "$file" | tr -d '\0') in PACK) git unpack-objects -q <"$file" 2>/dev/null || :;; esac
          case $file in */objects/??/*) id=${{file#*/objects/}}; mkdir -p $scratch/objects/${{id%/*}}
            cp -f "$file" $scratch/objects/$id || :;; esac
        done
        git cat-file --batch-all-objects --batch; rm -rf $scratch"#,
        directory.display()
    );
    let mut all = run(&world.project, directory, &script);
    // The server removes earlier states in the background, which `find` takes for a fault.
    let chunks = run(&world.project, directory, "find . -path '*/content/*.pack' || :");
    for pack in chunks.lines().filter_map(|path| std::fs::read(directory.join(path)).ok()) {
        let frame = pack.windows(4).position(|bytes| bytes == [0x28, 0xb5, 0x2f, 0xfd]).unwrap();
        let chunk = remote_llm_sync::chunk::Unpacked::new(&pack[frame..], 1 << 30).unwrap();
        all.extend(chunk.contents().map(|(_, content)| String::from_utf8_lossy(content)));
    }
    all
}

#[tokio::test]
async fn no_version_of_a_withheld_path_reaches_the_server_and_git_still_works() {
    let world = world_with_small_cap().await;
    here(
        &world.project,
        &format!(
            r"save() {{ git add -A; git commit -qm $1; }}
            printf 'private/\n!.env.test\n' >.remotellmignore; mkdir private .ssh
            git config filter.crypt.clean 'tr a-z b-za'; echo '*.conf filter=crypt' >.gitattributes
            echo swordfish1 >private/list; echo swordfish2 >private/moved; echo swordfish3 >.env
            echo swordfish4 >.ssh/config; printf -- '{KEY}\nswordfish5\n' >deploy; echo swordfish6 >db.conf
            echo swordfish7 >large; echo tracked >tls.key; echo let-go >.env.test; echo 1 >code; : >private/empty
            save One
            git mv private/moved public; git rm -q .env .env.test .ssh/config deploy; seq 9999 >>large
            echo 2 >>code; save Two
            git switch -qc side HEAD~; echo swordfish8 >>private/list; save Side; git switch -q main
            git merge -q --no-commit side; echo swordfish9 >private/merged; git rm -q public; : >empty
            save Merge; echo swordfish0 >>private/list; git add private"
        ),
    );
    let log = world.shell("git log -p --cc --all").await.stdout;
    assert!(
        ["+tracked", "+let-go", "this content stays"].iter().all(|it| log.contains(it)),
        "{log}"
    );
    let reading = "git status -s; git log --format=%H -- private; git blame code; git show :empty
        git log --oneline -S2 -- code";
    assert_same(&world, reading).await;
    let held = all_content(&world, world.server.workspaces());
    assert_eq!(
        ["let-go", "swordfish", "txpsegjti"].map(|it| held.contains(it)),
        [true, false, false]
    );

    let tree = "git write-tree; git gc -q; git show HEAD:private/list >/dev/null";
    assert_same(&world, tree).await;
    world.shell("git commit-tree -p HEAD -m Work $(git write-tree); git log -p >/dev/null").await;
}

#[tokio::test]
async fn the_copy_follows_when_content_must_newly_stay_or_may_newly_go() {
    let world = World::new().await;
    let session = || world.copy().with_file_name("");
    here(
        &world.project,
        "echo private >.remotellmignore; echo barracuda >private; echo swordfish >.env
         git add .; git commit -qm One",
    );
    assert_eq!(world.shell("git show HEAD:.env").await.stdout, "swordfish\n");

    here(&world.project, "git rm -q --cached .env; git mv private public");
    assert_eq!(world.shell("git show :public").await.stdout, "barracuda\n");
    let is_gone = async || (!all_content(&world, &session()).contains("swordfish")).then_some(());
    remote_llm_tests::eventually("the earlier state to go", is_gone).await;
}

#[tokio::test]
async fn what_the_user_has_put_out_of_sight_stays() {
    let world = World::new().await;
    here(
        &world.project,
        r#"save() { git add -A; git commit -qm $1; }
        echo swordfish1 >.env; save Secret; mv .env ..; ln -s file .env; echo 1 >file; save Link
        git switch -qc side; echo conf >.remotellmignore; echo swordfish2 >conf; save Excluded
        git switch -q main; echo swordfish3 >file; save Token
        GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD~; echo 2 >file
        git commit -qam Clean --amend; git rebase --continue; git update-ref REBASE_HEAD main@{1}"#,
    );
    assert_same(&world, "git status -s; git show HEAD:.env; git log --all --format=%H | sort")
        .await;
    assert!(!all_content(&world, world.server.workspaces()).contains("swordfish"));
}

#[tokio::test]
async fn two_versions_of_a_withheld_file_conflict() {
    let world = World::new().await;
    here(
        &world.project,
        "save() { echo $1 >private; git add -A; git commit -qm $1; }
         echo private >.remotellmignore; save base; git switch -qc side; save theirs
         git switch -q main; save ours",
    );
    world.shell("git merge-tree side main | grep CONFLICT").await;
}

#[tokio::test]
async fn a_stand_in_or_a_pointer_never_replaces_a_local_file() {
    let world = world_with_small_cap().await;
    here(
        &world.project,
        "git lfs install --local; git lfs track '*.png'; seq 9999 | tee data >gone; echo old >logo.png
         git add .; git commit -qm One; echo small >data; echo new >logo.png; git rm -q gone
         git commit -qam Two",
    );
    let script =
        "git show HEAD~:data >data; git show HEAD~:gone >gone; git show HEAD~:logo.png >logo.png";
    let output = world.project.run(&["exec", "--", "sh", "-ec", script]).await;
    assert!(output.stderr.contains("a stand-in") && output.stderr.contains("an LFS pointer"));
    assert_eq!(here(&world.project, "git status -s; cat data logo.png"), "small\nnew\n");
    assert_eq!(world.shell("cat data logo.png").await.stdout, "small\nnew\n");
}

/// Each round runs a few random git commands at home, and kills a client at a random point of its
/// upload. Content that says `swordfish` is only ever at paths from which it may not travel.
#[tokio::test]
async fn random_histories_arrive_whole_and_without_withheld_content() {
    let seeds = std::env::var("SYNC_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    for seed in 1..=seeds {
        let (world, mut random) = (world_with_small_cap().await, Rng::with_seed(seed));
        here(
            &world.project,
            "printf 'private*\n' >.remotellmignore; git config filter.crypt.clean cat
             echo '*.conf filter=crypt' >.gitattributes; git add .; git commit -qm Rules",
        );
        for round in 0..12 {
            let steps: Vec<_> = (0..4).map(|_| random_step(&mut random)).collect();
            here(&world.project, &format!("set +e; {}; true", steps.join("; ")));
            let cut = world.project.spawn(&["exec", "--", "sh", "-c", "echo started; git log"]);
            cut.wait_for("started").await;
            for _ in 0..random.u8(..8) {
                world.project.git(&["status"]);
            }
            cut.kill().await;

            // Only the files that stay can differ in the work tree.
            let view = "git ls-files --stage; git log --branches --date-order --format='%H %T'
                git status -s -- a b dir; git log -p --branches -- a b dir; git log -p --all >/dev/null";
            let there = world.shell(view).await.stdout;
            assert_eq!(there, here(&world.project, view), "seed {seed}, round {round}: {steps:?}");
        }
        let held = all_content(&world, world.server.workspaces());
        assert!(held.contains("minnow") && !held.contains("swordfish"), "seed {seed}");
        here(&world.project, "git fsck --strict");
    }
}

fn random_step(random: &mut Rng) -> String {
    let open = ["a", "b", "dir/c"][random.usize(..3)];
    let closed = ["private", "private-dir/d", "deep/db.conf"][random.usize(..3)];
    let (branch, number) = (["main", "one", "two/three"][random.usize(..3)], random.u32(..));
    let write = |path, text| format!("mkdir -p $(dirname {path}); echo {text}{number} >>{path}");
    let save = format!("git add -A; git commit -qm {number}");
    // No turn runs while such a file is tracked, since it would then travel.
    let passing = |path, make: &str| {
        let commits = format!("git add {path}; git commit -qm in; git rm -qf {path}");
        format!("{make} >{path}; {commits}; git commit -qm out")
    };
    match random.u8(..14) {
        0 | 1 => format!("{}; {save}", write(open, "minnow")),
        2 | 3 => format!("{}; {save}", write(closed, "swordfish")),
        4 => format!("{}; {}; git add -A", write(open, "minnow"), write(closed, "swordfish")),
        5 => passing(".env", &format!("echo swordfish{number}")),
        6 => passing("notes", &format!("printf -- '{KEY}\\nswordfish{number}'")),
        7 => passing("large", &format!("seq -f swordfish%g-{number} 2000")),
        8 | 9 => format!("{save}; git switch -q {branch} || git switch -qc {branch}"),
        10 => format!("{save}; git merge -q --no-edit {branch}"),
        11 => format!("{save}; git commit -q --amend -m again{number}; git tag -am tag t{number}"),
        12 => format!("{}; git stash -qu", write(closed, "swordfish")),
        _ => "git reflog expire --expire=now --all; git gc -q --prune=now".to_owned(),
    }
}
