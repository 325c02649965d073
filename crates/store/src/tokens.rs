//! Users' tokens and invitations. Only their hashes are kept.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use remote_llm_protocol::sign_in::INVITATION_PREFIX;
use remote_llm_protocol::{Failure, FailureKind, Secret};
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::documents::put;
use crate::snapshot::Snapshot;
use crate::users::check_name;
use crate::{Store, TokenId, User, UserId};

pub const INVITATION_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

const MAX_TOKENS_PER_USER: usize = 50;
/// A token's last use is written no more often than this.
const USE_RESOLUTION: SignedDuration = SignedDuration::from_mins(1);
/// A sign-in's token expires after this long without use.
const IDLE_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);
const RENEWAL_INTERVAL: SignedDuration = SignedDuration::from_hours(24);

/// Who presented which token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub user: UserId,
    pub token: TokenId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub id: TokenId,
    pub name: String,
    #[serde(default)]
    pub kind: TokenKind,
    pub created_at: Timestamp,
    #[serde(default)]
    pub expires_at: Option<Timestamp>,
    /// The token whose link signed a browser in. This one holds only while that one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<TokenId>,
    pub(crate) hash: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum TokenKind {
    #[default]
    Plain,
    /// From a sign-in at the identity provider. Use renews it.
    SignIn,
    /// The same, for an MCP host. It makes no tokens and opens nothing of the admin's.
    Mcp,
    /// Kept in a browser's cookie for the user's own page. Use renews it, and it opens nothing of
    /// the admin's.
    Browser,
    /// It opens nothing, and is exchanged for a token once.
    Invitation,
}

#[derive(Clone, Copy, Default)]
pub struct TokenRequest<'a> {
    pub name: &'a str,
    pub kind: TokenKind,
    pub expires_at: Option<Timestamp>,
    /// The user's token that asks for this one. It must still be held, so that a request which
    /// began before a rotation cannot outlive it.
    pub sponsor: Option<&'a TokenId>,
}

impl Store {
    /// `None` for a token that is unknown, expired or revoked, or whose user has no access.
    pub async fn authenticate(&self, token: &str) -> Result<Option<Identity>, Failure> {
        let Some(identity) = self.get(Table::Tokens, &hash(token)).await? else { return Ok(None) };
        let snapshot = self.current_snapshot().await?;
        let Some(token) = self.valid_token(&snapshot, &identity).await? else { return Ok(None) };
        // A full disk must not lock anybody out.
        if let Err(error) = self.record_use(&identity.user, &token).await {
            tracing::warn!(%error, "cannot record a token's use");
        }
        Ok(Some(identity))
    }

    /// Costs one read while no user has changed.
    pub async fn still_valid(&self, identities: &[Identity]) -> Result<Vec<bool>, Failure> {
        let snapshot = self.current_snapshot().await?;
        let mut valid = Vec::with_capacity(identities.len());
        for identity in identities {
            valid.push(self.valid_token(&snapshot, identity).await?.is_some());
        }
        Ok(valid)
    }

    pub async fn add_token(
        &self,
        user: &UserId,
        request: TokenRequest<'_>,
    ) -> Result<(Token, Secret), Failure> {
        let (token, secret) = Token::generate(request, self.now())?;
        let user =
            self.change_user(user, |user| user.take_token(token.clone(), request.sponsor)).await?;
        Ok((user.tokens.into_iter().find(|held| held.id == token.id).unwrap_or(token), secret))
    }

    /// Replaces all of the user's tokens with one new one.
    pub async fn rotate_tokens(&self, user: &UserId) -> Result<(Token, Secret), Failure> {
        let (token, secret) = Token::generate(TokenRequest::FIRST, self.now())?;
        self.change_user(user, |user| {
            user.tokens = vec![token.clone()];
            Ok(())
        })
        .await?;
        Ok((token, secret))
    }

    /// Exchanges an invitation for a token with this name.
    pub async fn accept_invitation(
        &self,
        code: &str,
        name: &str,
    ) -> Result<(User, Secret), Failure> {
        let void = || {
            let message = "this invitation has been used, has expired or was withdrawn";
            Failure::new(FailureKind::Unauthorized, message).hint("ask your admin for a new one")
        };
        let identity: Identity = self.get(Table::Tokens, &hash(code)).await?.ok_or_else(void)?;
        let (token, secret) =
            Token::generate(TokenRequest { name, ..TokenRequest::FIRST }, self.now())?;
        let exchange = |user: &mut User| {
            let held = user.tokens.iter_mut().find(|held| held.id == identity.token);
            let is_open = |held: &&mut Token| {
                held.kind == TokenKind::Invitation
                    && !held.has_expired(self.now())
                    && !user.disabled
            };
            *held.filter(is_open).ok_or_else(void)? = token.clone();
            Ok(())
        };
        Ok((self.change_user(&identity.user, exchange).await?, secret))
    }

    pub async fn revoke_token(&self, user: &UserId, token: &TokenId) -> Result<(), Failure> {
        let revoke = |user: &mut User| {
            let index = user.tokens.iter().position(|held| held.id == *token);
            user.tokens.remove(index.ok_or_else(TokenId::unknown)?);
            user.tokens.retain(|held| held.parent.as_ref() != Some(token));
            Ok(())
        };
        self.change_user(user, revoke).await.map(drop)
    }

    /// When each token of one user, or of all, was last presented, to the minute.
    pub async fn token_uses(
        &self,
        user: Option<&UserId>,
    ) -> Result<HashMap<TokenId, Timestamp>, Failure> {
        let uses = self.values(Table::TokenUses, user.map_or("", UserId::as_str)).await?;
        Ok(uses.into_iter().collect())
    }

    pub(crate) async fn valid_token(
        &self,
        snapshot: &Snapshot,
        identity: &Identity,
    ) -> Result<Option<Token>, Failure> {
        let Some(terms) = self.terms_in(snapshot, &identity.user).await? else { return Ok(None) };
        let held = |id: &TokenId| {
            let token = terms.user.tokens.iter().find(|token| token.id == *id);
            token.filter(|it| it.kind != TokenKind::Invitation && !it.has_expired(self.now()))
        };
        match held(&identity.token).filter(|it| it.parent.iter().all(|id| held(id).is_some())) {
            Some(token) if self.has_access(&terms.user).await? => Ok(Some(token.clone())),
            _ => Ok(None),
        }
    }

    async fn record_use(&self, user: &UserId, token: &Token) -> Result<(), Failure> {
        let (now, id) = (self.now(), &token.id);
        {
            let mut recorded = self.recorded_uses.lock();
            if recorded.get(id).is_some_and(|last| now.duration_since(*last) < USE_RESOLUTION) {
                return Ok(());
            }
            recorded.insert(id.clone(), now);
        }
        let renewed = Some(now + IDLE_LIFETIME);
        if token.kind.is_from_sign_in()
            && token.expires_at.map(|at| at + RENEWAL_INTERVAL) < renewed
        {
            let renew = |user: &mut User| {
                let held = user.tokens.iter_mut().filter(|held| held.id == *id);
                held.for_each(|held| held.expires_at = renewed);
                Ok(())
            };
            self.change_user(user, renew).await?;
        }
        self.write(vec![put(Table::TokenUses, format!("{user}/{id}"), &(id, now))]).await
    }
}

impl User {
    fn take_token(&mut self, mut token: Token, sponsor: Option<&TokenId>) -> Result<(), Failure> {
        if let Some(id) = sponsor {
            let revoked = || Failure::new(FailureKind::Unauthorized, "the token was revoked");
            let held =
                |id: &TokenId| self.tokens.iter().find(|held| held.id == *id).ok_or_else(revoked);
            // A browser can do no more than the token whose link signed it in.
            let sponsor = held(held(id)?.parent.as_ref().unwrap_or(id))?;
            token.parent = (token.kind == TokenKind::Browser).then(|| sponsor.id.clone());
            match sponsor.kind {
                TokenKind::SignIn | TokenKind::Browser => {}
                // Otherwise a token that expires could make one that does not.
                TokenKind::Plain => {
                    token.expires_at = token.expires_at.into_iter().chain(sponsor.expires_at).min();
                }
                _ => return Err(Failure::invalid("an MCP host's token cannot make another")),
            }
        }
        let is_replaced =
            |held: &Token| held.kind == TokenKind::Invitation && token.kind == held.kind;
        self.tokens.retain(|held| !held.has_expired(token.created_at) && !is_replaced(held));
        if self.tokens.len() >= MAX_TOKENS_PER_USER {
            let sign_ins =
                self.tokens.iter().enumerate().filter(|(_, it)| it.kind.is_from_sign_in());
            let longest_unused = sign_ins.min_by_key(|(_, held)| held.expires_at);
            let Some((index, _)) = longest_unused.filter(|_| token.kind.is_from_sign_in()) else {
                let message = format!("a user can hold at most {MAX_TOKENS_PER_USER} tokens");
                return Err(Failure::invalid(message).hint("revoke one first"));
            };
            self.tokens.remove(index);
        }
        self.tokens.push(token);
        Ok(())
    }
}

impl Token {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub(crate) fn generate(
        request: TokenRequest,
        now: Timestamp,
    ) -> Result<(Self, Secret), Failure> {
        let TokenRequest { name, kind, expires_at, .. } = request;
        let (prefix, expires_at) = match kind {
            TokenKind::Plain => ("rllm_", expires_at),
            TokenKind::SignIn | TokenKind::Mcp | TokenKind::Browser => {
                ("rllm_", Some(now + IDLE_LIFETIME))
            }
            TokenKind::Invitation => {
                (INVITATION_PREFIX, expires_at.or(Some(now + INVITATION_LIFETIME)))
            }
        };
        let (name, secret) = (name.trim().to_owned(), Secret::generate(prefix));
        check_name("a token's name", &name)?;
        let hash = hash(secret.expose());
        let (id, parent) = (TokenId::random(), None);
        let token = Self { id, name, kind, created_at: now, expires_at, parent, hash };
        if token.has_expired(now) {
            return Err(Failure::invalid("the expiry must be in the future"));
        }
        Ok((token, secret))
    }
}

impl TokenKind {
    pub fn is_from_sign_in(self) -> bool {
        matches!(self, Self::SignIn | Self::Mcp | Self::Browser)
    }
}

impl TokenRequest<'_> {
    pub const FIRST: Self =
        Self { name: "default", kind: TokenKind::Plain, expires_at: None, sponsor: None };
    pub const INVITATION: Self =
        Self { name: "invitation", kind: TokenKind::Invitation, ..Self::FIRST };
}

/// Tokens are long and random, so a fast hash without salt is enough.
pub fn hash(token: &str) -> String {
    blake3::hash(token.as_bytes()).to_string()
}
