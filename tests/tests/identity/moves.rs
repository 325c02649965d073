//! A project's folder moves, or is copied.

use remote_llm_tests::World;
use remote_llm_tests::terminal::Terminal;

use super::{Folder, KINDS, beside, used_project};

#[tokio::test]
async fn a_moved_project_keeps_its_chats_undo_history_and_waiting_changes() {
    let to_another_disk = "cp -a project far/away; rm -rf project";
    for kind in KINDS {
        for movement in ["mv project far/away", to_another_disk] {
            let world = used_project(kind).await;
            println!("and `{movement}`");
            beside(&world, &format!("mkdir far; {movement}")).await;
            Folder::named(&world, "far/away").assert_has_everything().await;
        }
    }
}

#[tokio::test]
async fn it_does_so_also_if_another_repository_was_used_at_its_old_path_first() {
    let world = used_project(KINDS[1]).await;
    beside(&world, "mv project old; git init -q project").await;

    Folder::named(&world, "project").assert_fresh().await;

    Folder::named(&world, "old").assert_has_everything().await;
}

#[tokio::test]
async fn the_changes_of_a_turn_follow_a_folder_that_moves_during_it() {
    let world = World::start().await;
    let project = Folder::named(&world, "project");
    project.settle_in().await;
    let client = project.start_late_turn(&[]).await;

    beside(&world, "mkdir far; mv project far/away; git init -q project").await;
    world.go();

    let output = client.finish().await.success();
    assert!(output.stderr.contains("has moved to"), "{output:?}");
    let moved = Folder::named(&world, "far/away");
    assert!(moved.read("late.txt").is_some() && project.read("late.txt").is_none());
    moved.assert_has_everything().await;
}

#[tokio::test]
async fn a_client_that_runs_elsewhere_finds_a_renamed_folder_or_says_how_to_get_the_changes() {
    for (place, status) in [("renamed", 0), ("far/away", 1)] {
        let world = World::start().await;
        Folder::named(&world, "project").settle_in().await;
        let outside = Folder::named(&world, "home");
        let client = outside.start_late_turn(&["--workspace", "../project"]).await;

        beside(&world, &format!("mkdir far; mv project {place}")).await;
        world.go();

        let output = client.finish().await.exits(status);
        assert_eq!(output.stderr.contains("in its new place"), status == 1, "{output:?}");
        Folder::named(&world, place).assert_has_everything().await;
    }
}

#[tokio::test]
async fn an_open_chat_goes_on_in_the_renamed_folder() {
    let world = World::start().await;
    let mut terminal = Terminal::chat(&world.project, &["--model", "scripted"]).await;
    terminal.enter("write first.txt yes\ncount 1");
    terminal.ends_turn_with("chunk 1").await;

    beside(&world, "mv project renamed; echo edited >renamed/notes.txt").await;
    terminal.enter("run cp notes.txt seen.txt\ncount 2 2");
    terminal.ends_turn_with("chunk 2").await;

    let renamed = Folder::named(&world, "renamed");
    assert_eq!(renamed.read("seen.txt").as_deref(), Some("edited\n"));
    terminal.enter("/new");
    terminal.shows("New chat").await;
    terminal.enter("write third.txt yes\ncount 3 3");
    terminal.ends_turn_with("chunk 3").await;
    assert!(renamed.read("third.txt").is_some());

    beside(&world, "mv renamed again").await;
    terminal.enter("/undo");
    terminal.shows("undone").await;
    assert_eq!(Folder::named(&world, "again").read("third.txt"), None);
}

#[tokio::test]
async fn a_copy_a_clone_and_a_second_work_tree_take_nothing_of_the_first() {
    let world = used_project(KINDS[0]).await;
    let others = "cp -a project copy; rm copy/undoable.txt; git clone -q project clone
        git -C clone remote set-url origin https://host.test/team/app.git
        git -C project worktree add -q ../tree; cp -a copy later";
    beside(&world, others).await;
    for name in ["copy", "clone", "tree"] {
        Folder::named(&world, name).assert_fresh().await;
    }

    beside(&world, "mv project renamed").await;

    Folder::named(&world, "later").assert_fresh().await;
    Folder::named(&world, "renamed").assert_has_everything().await;
}

#[tokio::test]
async fn an_old_copy_is_not_taken_for_a_project_that_has_moved_out_of_sight() {
    let world = World::start().await;
    beside(&world, "cp -a project backup").await;
    let project = Folder::named(&world, "project");
    project.settle_in().await;
    project.leave_changes(&world, &[]).await;

    beside(&world, "mkdir far; mv project far/away").await;

    Folder::named(&world, "backup").assert_fresh().await;
    Folder::named(&world, "far/away").assert_has_everything().await;
}

#[tokio::test]
async fn a_work_tree_that_git_moves_is_the_same_project() {
    let world = World::start().await;
    beside(&world, "git -C project worktree add -q ../tree").await;
    let tree = Folder::named(&world, "tree");
    tree.settle_in().await;
    tree.leave_changes(&world, &[]).await;

    beside(&world, "git -C project worktree move ../tree ../moved").await;

    Folder::named(&world, "moved").assert_has_everything().await;
}
