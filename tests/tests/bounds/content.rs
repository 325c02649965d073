use remote_llm_tests::{Project, Server};

use super::{MIB, bytes_of, shell};

async fn start() -> (Server, String) {
    let server = Server::builder().variable("CONTENT_MAX_BYTES", "5M").start().await;
    let token = server.add_user("ann").await;
    (server, token)
}

fn fill(project: &Project, files: u64) {
    for number in 0..files {
        let mut noise = vec![0; MIB as usize];
        fastrand::fill(&mut noise);
        project.write(&number.to_string(), noise);
    }
    project.commit();
}

#[tokio::test]
async fn what_turns_or_the_user_have_rewritten_makes_room_at_once() {
    let (server, token) = start().await;
    let project = Project::new(&server, &token);
    fill(&project, 1);
    for _ in 0..8 {
        shell(&project, "head -c 1M /dev/urandom > 0").await.success();
        assert!(bytes_of(server.workspaces(), ".pack") <= 5 * MIB);
    }
    let other = Project::new(&server, &token);
    for _ in 0..5 {
        fill(&other, 1);
        shell(&other, "git diff --exit-code").await.success();
    }

    assert_eq!(shell(&project, "git show HEAD:0 | wc -c").await.success().stdout, "1048576\n");
}

#[tokio::test]
async fn live_content_stays_and_a_deleted_sessions_makes_room_at_once() {
    let (server, token) = start().await;
    let (first, second) = (Project::new(&server, &token), Project::new(&server, &token));
    fill(&first, 3);
    fill(&second, 3);
    shell(&first, "true").await.success();
    let session = server.get(&token, "/v1/sessions").await.1["items"][0]["id"].clone();

    let refused = shell(&second, "true").await.exits(125);
    assert!(refused.stderr.contains("your uploads have reached"), "{refused:?}");

    first.run(&["sessions", "delete", session.as_str().unwrap()]).await.success();
    assert_eq!(shell(&second, "cat 0 1 2 | wc -c").await.success().stdout, "3145728\n");
}
