//! A user's named tokens, as the user and the admin both manage them.

use jiff::Timestamp;
use remote_llm_protocol::{Failure, Secret};
use remote_llm_store::{
    Actor, AuditEntry, AuditKind, Store, Token, TokenId, TokenKind, TokenRequest, User, UserId,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenInfo {
    pub id: TokenId,
    pub name: String,
    pub kind: TokenKind,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// To the minute.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_used_at: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewToken {
    /// Where it is used, such as `laptop` or `CI`.
    #[schema(min_length = 1, max_length = 64)]
    pub name: String,
    /// Unless given, it does not expire. It never outlasts an expiring token that asks for it.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct IssuedToken {
    pub id: TokenId,
    pub name: String,
    /// Shown this once.
    pub token: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

impl NewToken {
    pub fn request<'a>(&'a self, sponsor: Option<&'a TokenId>) -> TokenRequest<'a> {
        TokenRequest {
            name: &self.name,
            kind: TokenKind::Plain,
            expires_at: self.expires_at,
            sponsor,
        }
    }
}

impl From<(Token, Secret)> for IssuedToken {
    fn from((token, secret): (Token, Secret)) -> Self {
        let Token { id, name, expires_at, .. } = token;
        Self { id, name, token: secret.expose().to_owned(), expires_at }
    }
}

pub async fn list(store: &Store, user: &UserId) -> Result<Vec<TokenInfo>, Failure> {
    let uses = store.token_uses(Some(user)).await?;
    let tokens = existing(store, user).await?.tokens.into_iter().map(|token| TokenInfo {
        last_used_at: uses.get(&token.id).copied(),
        id: token.id,
        name: token.name,
        kind: token.kind,
        expires_at: token.expires_at,
        created_at: token.created_at,
    });
    Ok(tokens.collect())
}

pub async fn issue(
    store: &Store,
    who: Actor,
    user: &UserId,
    request: TokenRequest<'_>,
) -> Result<IssuedToken, Failure> {
    let owner = existing(store, user).await?;
    let (token, secret) = store.add_token(user, request).await?;
    store.audit_change(entry(who, AuditKind::CreateToken, &owner, &token.name)).await;
    Ok((token, secret).into())
}

pub async fn revoke(store: &Store, who: Actor, user: &UserId, id: &TokenId) -> Result<(), Failure> {
    let owner = existing(store, user).await?;
    let token = owner.tokens.iter().find(|token| token.id == *id).ok_or_else(TokenId::unknown)?;
    store.revoke_token(user, id).await?;
    store.audit_change(entry(who, AuditKind::RevokeToken, &owner, &token.name)).await;
    Ok(())
}

async fn existing(store: &Store, user: &UserId) -> Result<User, Failure> {
    store.user(user).await?.ok_or_else(UserId::unknown)
}

fn entry(who: Actor, kind: AuditKind, owner: &User, token: &str) -> AuditEntry {
    AuditEntry { who, kind, subject: format!("{}: {token}", owner.name), outcome: "done".into() }
}
