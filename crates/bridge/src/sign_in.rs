//! Gets the editor a token, which it keeps itself.

use remote_llm_client::{Logins, Setup, SignIn};
use remote_llm_protocol::sign_in::DeviceCode;
use remote_llm_protocol::{Failure, Secret};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    /// From `start`.
    Code(DeviceCode),
    /// An invitation, or a token already.
    Typed(Secret),
}

pub async fn start(setup: &Setup) -> Result<Value, Failure> {
    Ok(json!({ "code": sign_in(setup)?.start().await? }))
}

pub async fn finish(setup: &Setup, basis: Basis) -> Result<Value, Failure> {
    let token = match basis {
        Basis::Code(code) => sign_in(setup)?.finish(&code).await?,
        Basis::Typed(typed) => sign_in(setup)?.token_for(typed).await?,
    };
    Ok(json!({ "token": token.expose() }))
}

fn sign_in(setup: &Setup) -> Result<SignIn, Failure> {
    let gateway = setup.options.gateway.as_deref().unwrap_or_default().parse()?;
    Logins::load(&setup.state)?.sign_in(gateway, setup.options.ca_cert.clone())
}
