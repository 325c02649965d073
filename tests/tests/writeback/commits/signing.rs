//! The key stays on the developer's machine, so the agent's commits are signed there.

use super::{TWO_COMMITS, desk};

#[tokio::test]
async fn commits_are_signed_at_home_and_wait_while_that_fails() {
    let desk = desk().await;
    desk.home(
        "git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey ~/key
         git config gpg.ssh.allowedSignersFile ~/signers",
    );
    let log = "git log -2 --format='%T %an %ad %cn %cd %B'";
    let output = desk.exec(&format!("{TWO_COMMITS}; git tag -am Note v1; {log}")).await.exits(3);
    assert!(
        output.stderr.contains("git failed") && desk.subjects("--branches") == "Work",
        "{output:?}"
    );

    desk.home("ssh-keygen -q -t ed25519 -N '' -f ~/key; echo ann@example.test $(cat ~/key.pub) >~/signers");
    assert!(desk.run("apply").await.success().stdout.contains("signed"));
    assert_eq!(
        desk.home("git log --format=%G?; git status -sb; git describe"),
        "G\nG\nN\n## feature\nv1"
    );
    assert_eq!(desk.home(log), output.stdout.trim_end());
    desk.agrees_with_the_copy().await;
    desk.run("undo").await.success();
    assert_eq!(desk.subjects("--branches --tags"), "Work");
}
