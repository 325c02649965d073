//! Asks the provider about each user again, so that access ends when it has removed them.

use futures_util::StreamExt;
use jiff::SignedDuration;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{Actor, AuditKind, Grant, User, UserId};

use crate::SignIn;
use crate::claims::Claims;
use crate::provider::Connection;

const AT_ONCE: usize = 8;

impl SignIn {
    /// Checks those who are due. Any number of processes may do so at once.
    pub async fn check_users(&self) -> Result<(), Failure> {
        let Some(provider) = &self.provider else { return Ok(()) };
        let interval = provider.settings.check_interval.try_into().unwrap_or(SignedDuration::MAX);
        let due = self.store.due_for_check(interval).await?;
        if due.is_empty() {
            return Ok(());
        }
        let connection = &provider.discover().await?;
        let checks = due.into_iter().map(|user| self.check_user(connection, user, interval));
        let results: Vec<_> =
            futures_util::stream::iter(checks).buffer_unordered(AT_ONCE).collect().await;
        results.into_iter().collect()
    }

    async fn check_user(
        &self,
        connection: &Connection<'_>,
        id: UserId,
        interval: SignedDuration,
    ) -> Result<(), Failure> {
        let Some(mut grant) = self.store.claim_check(&id, interval).await? else { return Ok(()) };
        let Some(user) = self.store.user(&id).await? else { return Ok(()) };
        match self.ask_about(connection, &user, &mut grant).await {
            Err(failure) if failure.kind == FailureKind::Unauthorized => {
                if self.store.replace_refresh_token(&mut grant, None).await? {
                    self.store.refuse_link(&id).await?;
                    self.log(Actor::User(id), AuditKind::SignOut, &failure.message, "access ended")
                        .await;
                }
                Ok(())
            }
            other => other,
        }
    }

    async fn ask_about(
        &self,
        connection: &Connection<'_>,
        user: &User,
        grant: &mut Grant,
    ) -> Result<(), Failure> {
        let settings = &self.provider()?.settings;
        // One provider's token is never shown to another.
        let link = user.link.as_ref().filter(|link| link.issuer == settings.issuer);
        let Some((link, token)) = link.zip(grant.refresh_token.as_ref()) else {
            return Err(Failure::new(
                FailureKind::Unauthorized,
                "the server has another identity provider now",
            ));
        };
        let tokens = connection.refresh(token).await?;
        if let Some(next) = tokens.refresh_token()
            && !self.store.replace_refresh_token(grant, Some(next)).await?
        {
            return Ok(());
        }
        let claims = connection.refreshed_claims(&tokens, Claims::remembered(user, link)).await?;
        self.store.confirm(&user.id, &settings.admission.admit(&settings.issuer, &claims)?).await
    }
}
