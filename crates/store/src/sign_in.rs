//! Who may use the admin's pages: the holder of the admin token, and users with a role.

use jiff::{SignedDuration, Timestamp};
use remote_llm_protocol::{Failure, Secret};
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::documents::{delete, put};
use crate::tokens::hash;
use crate::{Actor, Identity, Role, Store, TokenKind, UserId};

pub const SIGN_IN_LIFETIME: SignedDuration = SignedDuration::from_hours(12);

const ADMIN_TOKEN: &str = "admin-token";
const MIN_ADMIN_TOKEN_LENGTH: usize = 16;
const PLACEHOLDERS: [&str; 7] =
    ["changeme", "changethis", "replaceme", "placeholder", "youradmin", "yourtoken", "xxxxxxxx"];

/// Who is at the admin's pages or API.
#[derive(Clone, Debug)]
pub struct Authority {
    pub actor: Actor,
    pub name: String,
    /// Never that of a plain user.
    pub role: Role,
}

/// What someone has signed in with. Their sign-in ends when that is no longer accepted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    AdminTokenHash(String),
    Token(Identity),
    IdentityProvider(UserId),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignIn {
    expires_at: Timestamp,
    #[serde(flatten)]
    proof: Proof,
}

impl Store {
    /// Makes `configured` the admin token. Without one the stored token stays; if there is none
    /// either, one is made and returned, this once.
    pub async fn admin_token(&self, configured: Option<Secret>) -> Result<Option<Secret>, Failure> {
        let save = |token: &Secret| vec![put(Table::Server, ADMIN_TOKEN, &hash(token.expose()))];
        if let Some(token) = configured {
            check_admin_token(token.expose())?;
            return self.write(save(&token)).await.map(|()| None);
        }
        let (stored, guard) = self.get_guarded::<String>(Table::Server, ADMIN_TOKEN).await?;
        let token = Secret::generate("rllm_admin_");
        Ok((stored.is_none() && self.write_if(vec![guard], save(&token)).await?).then_some(token))
    }

    /// The token is a user's, or is taken for the admin token.
    pub async fn proof_of(&self, token: &str) -> Result<Proof, Failure> {
        let identity = self.authenticate(token).await?;
        Ok(identity.map_or_else(|| Proof::AdminTokenHash(hash(token)), Proof::Token))
    }

    /// `None` unless the proof holds, and is the admin token or that of a user with a role.
    pub async fn authority(&self, proof: &Proof) -> Result<Option<Authority>, Failure> {
        let snapshot = self.current_snapshot().await?;
        let id = match proof {
            Proof::AdminTokenHash(offered) => {
                let is_right =
                    self.get(Table::Server, ADMIN_TOKEN).await?.as_ref() == Some(offered);
                let name = "admin".to_owned();
                return Ok(is_right.then_some(Authority {
                    actor: Actor::Admin,
                    name,
                    role: Role::Admin,
                }));
            }
            Proof::Token(identity) => match self.valid_token(&snapshot, identity).await? {
                Some(token) if !matches!(token.kind, TokenKind::Mcp | TokenKind::Browser) => {
                    &identity.user
                }
                _ => return Ok(None),
            },
            Proof::IdentityProvider(id) => id,
        };
        let Some(terms) = self.terms_in(&snapshot, id).await? else { return Ok(None) };
        let user = &terms.user;
        let is_unlinked = matches!(proof, Proof::IdentityProvider(_)) && user.link.is_none();
        let is_let_in = user.role != Role::User && !is_unlinked && self.has_access(user).await?;
        let (actor, name) = (Actor::User(id.clone()), user.name.clone());
        Ok(is_let_in.then_some(Authority { actor, name, role: user.role }))
    }

    /// The secret for a cookie.
    pub async fn sign_in(&self, proof: Proof) -> Result<Secret, Failure> {
        let (cookie, now) = (Secret::generate(""), self.now());
        let sign_in = SignIn { expires_at: now + SIGN_IN_LIFETIME, proof };
        let mut writes = vec![put(Table::SignIns, hash(cookie.expose()), &sign_in)];
        for (key, earlier) in self.list::<SignIn>(Table::SignIns, "").await? {
            writes.extend((earlier.expires_at <= now).then(|| delete(Table::SignIns, key)));
        }
        self.write(writes).await.map(|()| cookie)
    }

    pub async fn signed_in(&self, cookie: &str) -> Result<Option<Authority>, Failure> {
        match self.get::<SignIn>(Table::SignIns, &hash(cookie)).await? {
            Some(sign_in) if self.now() < sign_in.expires_at => {
                self.authority(&sign_in.proof).await
            }
            _ => Ok(None),
        }
    }

    pub async fn sign_out(&self, cookie: &str) -> Result<(), Failure> {
        self.write(vec![delete(Table::SignIns, hash(cookie))]).await
    }
}

fn check_admin_token(token: &str) -> Result<(), Failure> {
    let letters = token.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
    let fault = if PLACEHOLDERS.iter().any(|placeholder| letters.contains(placeholder)) {
        "is a placeholder".to_owned()
    } else if token.len() < MIN_ADMIN_TOKEN_LENGTH {
        format!("is shorter than {MIN_ADMIN_TOKEN_LENGTH} characters")
    } else if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        "has a space or a character outside ASCII".to_owned()
    } else {
        return Ok(());
    };
    Err(Failure::invalid(format!("ADMIN_TOKEN {fault}"))
        .hint("set it to the output of `openssl rand -hex 24`, or unset it to have one made"))
}
