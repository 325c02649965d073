//! Signing in through the shipped nginx, with two gateways and the services apart.

use std::path::Path;

use remote_llm_tests::Reply;
use serde_json::json;

use super::stack::{DOOR, Stack, in_own_network, make_secrets};
use crate::company::sign_in::Scenario;

#[tokio::test]
async fn a_new_colleague() {
    through_nginx("company-colleague.js", &["first prompt done", "admin done", "removal done"])
        .await;
}

#[tokio::test]
async fn an_mcp_host() {
    through_nginx("company-mcp.js", &["signed in"]).await;
}

#[tokio::test]
async fn the_users_page() {
    through_nginx("company-page.js", &["signed in", "removal done"]).await;
}

async fn through_nginx(script: &str, steps: &[&str]) {
    if !in_own_network().await {
        return;
    }
    let root = Path::new("/tmp");
    make_secrets().await;
    let scenario = Scenario::start(script, Some(&root.join("deploy/secrets/tls/tls.crt"))).await;
    let stack = Stack::start(&scenario.variables()).await;
    stack.provider.respond_with(|_| Some(Reply::new().text("Welcome.")));
    let places = json!({
        "GATEWAY": DOOR, "ADMIN_URL": DOOR, "MCP_URL": format!("{DOOR}/api/mcp"),
        "ADMIN_TOKEN": stack.admin_token, "PICTURES": root,
    });
    scenario.run(places, steps).await;
}
