//! What a new operator gets wrong.

use remote_llm_tests::{Output, Server};

#[tokio::test]
async fn a_misspelt_setting_is_named_in_the_log_without_its_value() {
    let builder = Server::builder().without("XAI_API_KEY").file(".env", "XAI_APIKEY=hunter2\n");
    let log = builder.start().await.log();
    assert!(log.contains("did you mean XAI_API_KEY?") && !log.contains("hunter2"), "{log}");
}

#[tokio::test]
async fn a_command_beside_another_store_says_so_and_spares_the_backup() {
    let mut server = Server::builder().file("backup", "earlier").start().await;
    server.set_variable("DATA_FILE", "elsewhere.sqlite");

    let export = Output::of(server.command(&["store", "export", "backup"])).await.exits(1);
    let added = Output::of(server.command(&["user", "add", "ci"])).await.success();

    assert!(export.stderr.contains("there is no store at /"), "{export:?}");
    assert_eq!(std::fs::read_to_string(server.directory().join("backup")).unwrap(), "earlier");
    assert!(added.stderr.contains("elsewhere.sqlite is a new store"), "{added:?}");
}

#[tokio::test]
async fn a_browser_at_the_gateway_or_the_api_is_told_what_is_there() {
    let server = Server::start().await;
    for (service, advice) in [(server.gateway, "remote-llm login"), (server.api, "openapi.json")] {
        let (status, text) = server.call(service, "", "GET", "/", ().into()).await;
        assert!(status == 200 && text.as_str().unwrap().contains(advice), "{text}");
    }
}
