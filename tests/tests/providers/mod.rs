//! The ways to a provider: the clouds' credentials, and each route beside its official SDK.
//!
//! A cloud's SDK looks for credentials on the network, so every test here has only loopback.

mod credentials;
mod sdks;

use remote_llm_tests::{Output, Project, Reply, Server, ServerBuilder, binary};

const SDKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node/provider-sdks");

/// A server without keys. Its agent `caller` runs commands that have the broker's `URL` and `KEY`.
fn builder(provider: &str) -> ServerBuilder {
    let profile = format!(
        "[agents.caller]\ncommand = {:?}\nprovider = {provider:?}\nmounts = [{SDKS:?}]\n\
         variables = {{ URL = '${{base_url}}', KEY = '${{key}}' }}",
        binary("scripted-agent"),
    );
    Server::builder()
        .file("agents.toml", &profile)
        .variable("AGENTS_CONFIG", "{dir}/agents.toml")
        .without(&format!("{}_API_KEY", provider.to_uppercase()))
}

async fn on_cloud(builder: ServerBuilder, provider: &str, cloud: &str) -> Server {
    let mut server = builder.start().await;
    for (name, value) in server.provider.cloud_variables(provider, cloud) {
        server.set_variable(&name, value);
    }
    server.provider.respond_with(|_| Some(Reply::new().text("done")));
    server.restart().await;
    server
}

async fn run_as_agent(project: &Project, command: &str) -> Output {
    project.run(&["--model", "caller", "-p", &format!("run {command}")]).await
}
