//! A user's named tokens, as the user and the admin both manage them.

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use remote_llm_store::{Actor, AuditEntry, AuditKind, Identity, Store, TokenId, User, UserId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenInfo {
    pub id: TokenId,
    pub name: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// To the minute.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_used_at: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Where it is used, such as `laptop` or `CI`.
    #[schema(min_length = 1, max_length = 64)]
    pub name: String,
}

#[derive(Serialize, ToSchema)]
pub struct IssuedToken {
    pub id: TokenId,
    pub name: String,
    /// Shown this once.
    pub token: String,
}

pub async fn list(store: &Store, user: &UserId) -> Result<Vec<TokenInfo>, Failure> {
    let uses = store.token_uses(Some(user)).await?;
    let tokens = existing(store, user).await?.tokens.into_iter().map(|token| TokenInfo {
        last_used_at: uses.get(&token.id).copied(),
        id: token.id,
        name: token.name,
        created_at: token.created_at,
    });
    Ok(tokens.collect())
}

/// Without a `caller`, the admin asks.
pub async fn issue(
    store: &Store,
    caller: Option<&Identity>,
    user: &UserId,
    name: &str,
) -> Result<IssuedToken, Failure> {
    let owner = existing(store, user).await?;
    let (token, secret) = store.add_token(user, name, caller.map(|caller| &caller.token)).await?;
    store.audit_change(entry(caller, AuditKind::CreateToken, &owner, &token.name)).await;
    Ok(IssuedToken { id: token.id, name: token.name, token: secret.expose().to_owned() })
}

/// Without a `caller`, the admin asks.
pub async fn revoke(
    store: &Store,
    caller: Option<&Identity>,
    user: &UserId,
    id: &TokenId,
) -> Result<(), Failure> {
    let owner = existing(store, user).await?;
    let token = owner.tokens.iter().find(|token| token.id == *id).ok_or_else(TokenId::unknown)?;
    store.revoke_token(user, id).await?;
    store.audit_change(entry(caller, AuditKind::RevokeToken, &owner, &token.name)).await;
    Ok(())
}

async fn existing(store: &Store, user: &UserId) -> Result<User, Failure> {
    store.user(user).await?.ok_or_else(UserId::unknown)
}

fn entry(caller: Option<&Identity>, kind: AuditKind, owner: &User, token: &str) -> AuditEntry {
    let who = caller.map_or(Actor::Admin, |caller| Actor::User(caller.user.clone()));
    AuditEntry { who, kind, subject: format!("{}: {token}", owner.name), outcome: "done".into() }
}
