use remote_llm_tests::Output;

use super::Guide;
use crate::agents::doctor::bare;
use crate::agents::live::able_model;

#[tokio::test]
async fn run_a_server() {
    let mut guide = Guide::open("run-a-server");
    let mut server = bare().start().await;
    server.terminate().await;

    Output::of(server.command(&guide.arguments("remote-llm-server doctor"))).await.success();
    guide.arguments("remote-llm-server");
    server.restart().await;

    let add = server.command(&guide.arguments("remote-llm-server user add build-bot"));
    let token = Output::of(add).await.success().stdout;
    assert_eq!(server.get(token.trim(), "/v1/me").await.1["name"], "build-bot");

    server.provider.respond_with(|request| Some(able_model(request)));
    let live = server.command(&guide.arguments("remote-llm-server doctor --live"));
    assert!(Output::of(live).await.success().stdout.contains("tokens metered"));
    guide.finish();
}
