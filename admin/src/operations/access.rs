//! Checking the admin token.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use remote_llm_protocol::{Failure, FailureKind, Secret};
use remote_llm_store::{Actor, AuditEntry, AuditKind};
use remote_llm_web::ApiError;

use crate::Admin;

const PAGES: &str = "admin pages";

/// The address of the connection. Headers that name another are not believed.
#[derive(Clone, Copy)]
pub struct PeerAddress(Option<IpAddr>);

impl Admin {
    /// `entrance` says in the audit log where a wrong token was offered.
    pub async fn check_token(
        &self,
        peer: PeerAddress,
        token: &str,
        entrance: &str,
    ) -> Result<(), ApiError> {
        let correct = self.store.is_admin_token(token).await?;
        if !self.throttle.admits(peer.0, correct, self.store.now()) {
            let message = "too many wrong tokens came from this address; wait a minute";
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        if !correct {
            self.log_access(peer, AuditKind::SignIn, entrance, "denied").await;
            let failure = Failure::new(FailureKind::Unauthorized, "that is not the admin token");
            return Err(failure
                .hint("use ADMIN_TOKEN, or the token that the first start printed")
                .into());
        }
        Ok(())
    }

    /// The secret for the browser's cookie.
    pub async fn sign_in(&self, peer: PeerAddress, token: &str) -> Result<Secret, ApiError> {
        self.check_token(peer, token, PAGES).await?;
        let cookie = self.store.sign_in(token).await?;
        self.log_access(peer, AuditKind::SignIn, PAGES, "allowed").await;
        Ok(cookie)
    }

    pub async fn sign_out(&self, peer: PeerAddress, cookie: &str) -> Result<(), Failure> {
        self.store.sign_out(cookie).await?;
        self.log_access(peer, AuditKind::SignOut, PAGES, "done").await;
        Ok(())
    }

    async fn log_access(&self, peer: PeerAddress, kind: AuditKind, entrance: &str, outcome: &str) {
        let who =
            Actor::Visitor(peer.0.map_or("unknown".to_owned(), |address| address.to_string()));
        let entry =
            AuditEntry { who, kind, subject: entrance.to_owned(), outcome: outcome.to_owned() };
        self.store.audit_change(entry).await;
    }
}

impl<S: Sync> FromRequestParts<S> for PeerAddress {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(parts.extensions.get().map(|peer: &ConnectInfo<SocketAddr>| peer.ip())))
    }
}
