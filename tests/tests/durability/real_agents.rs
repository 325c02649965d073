//! The server dies in a real agent's very first turn, when the agent may have stored nothing yet.

use remote_llm_tests::{Hold, Reply, Server};

use super::World;

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn each_agent_still_knows_the_word() {
    for agent in ["grok", "claude", "codex"] {
        let mut world = World::with(Server::builder().real_agents()).await;
        world.server.provider.respond_with(|request| {
            let reply = Reply::new().text("Let me think.\n");
            // A call with few tools is a side call, such as for a title.
            let is_first_turn = request.tools.len() > 2 && !request.mentions("Which word?");
            Some(if is_first_turn { reply.hold(&Hold::new()) } else { reply })
        });
        let client = world.project.spawn(&["--model", agent, "-p", "The word is quince."]);
        client.wait_for("Let me think.").await;
        world.server.restart().await;
        client.finish().await.exits(1);

        let output = world.project.run(&["--continue", "-p", "Which word?"]).await.success();

        let mut requests = world.server.provider.requests().into_iter();
        let last = requests.rfind(|request| request.tools.len() > 2).unwrap();
        assert!(last.mentions("Which word?") && last.mentions("quince"), "{agent}: {output:?}");
    }
}
