//! Letting in the holder of the admin token, and users who have a role.

use remote_llm_protocol::{Failure, FailureKind, Secret};
use remote_llm_store::{Actor, AuditEntry, AuditKind, Authority, Proof, User};
use remote_llm_web::{ApiError, PeerAddress};

use crate::Admin;

const PAGES: &str = "admin pages";

impl Admin {
    /// What it does is then logged under that name.
    pub fn acting_as(&self, authority: &Authority) -> Self {
        Self { actor: authority.actor.clone(), ..self.clone() }
    }

    /// `entrance` says in the audit log where a wrong token was offered.
    pub async fn check_token(
        &self,
        peer: PeerAddress,
        token: &str,
        entrance: &str,
    ) -> Result<(Authority, Proof), ApiError> {
        let proof = self.store.proof_of(token).await?;
        let authority = self.store.authority(&proof).await?;
        self.throttle.check(peer, authority.is_some(), self.store.now(), "wrong tokens")?;
        let Some(authority) = authority else {
            self.log_access(peer, None, AuditKind::SignIn, entrance, "denied").await;
            let message = "that is not the admin token, or the token of a user with a role";
            return Err(Failure::new(FailureKind::Unauthorized, message)
                .hint("use ADMIN_TOKEN, or the token that the first start printed")
                .into());
        };
        Ok((authority, proof))
    }

    /// The secret for the browser's cookie.
    pub async fn sign_in(&self, peer: PeerAddress, token: &str) -> Result<Secret, ApiError> {
        let (authority, proof) = self.check_token(peer, token, PAGES).await?;
        let cookie = self.store.sign_in(proof).await?;
        self.log_access(peer, Some(&authority.actor), AuditKind::SignIn, PAGES, "allowed").await;
        Ok(cookie)
    }

    /// The same, for a user whom the identity provider has just vouched for.
    pub async fn sign_in_vouched(&self, peer: PeerAddress, user: User) -> Result<Secret, Failure> {
        let (proof, who) = (Proof::IdentityProvider(user.id.clone()), Actor::User(user.id));
        if self.store.authority(&proof).await?.is_none() {
            self.log_access(peer, Some(&who), AuditKind::SignIn, PAGES, "denied").await;
            let message = format!("the user {} is neither an admin nor a viewer", user.name);
            return Err(Failure::new(FailureKind::Unauthorized, message)
                .hint("an admin can give you a role. To use the agents, run `remote-llm login`"));
        }
        self.store.sign_in(proof).await
    }

    pub async fn sign_out(&self, peer: PeerAddress, cookie: &str) -> Result<(), Failure> {
        self.store.sign_out(cookie).await?;
        self.log_access(peer, Some(&self.actor), AuditKind::SignOut, PAGES, "done").await;
        Ok(())
    }

    /// Whoever is not a user is known only by their address.
    async fn log_access(
        &self,
        peer: PeerAddress,
        who: Option<&Actor>,
        kind: AuditKind,
        entrance: &str,
        outcome: &str,
    ) {
        let user = who.filter(|who| matches!(who, Actor::User(_))).cloned();
        let who = user.unwrap_or_else(|| Actor::Visitor(peer.to_string()));
        let entry =
            AuditEntry { who, kind, subject: entrance.to_owned(), outcome: outcome.to_owned() };
        self.store.audit_change(entry).await;
    }
}
