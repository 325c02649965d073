//! Users whom an identity provider vouches for. Their access lasts only while it keeps doing so.

use jiff::{SignedDuration, Timestamp};
use remote_llm_protocol::{Failure, FailureKind, random_hex};
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::documents::{encode, put};
use crate::users::MAX_NAME_LENGTH;
use crate::{Allowance, Store, Terms, User, UserId};

/// How long the provider's word holds.
const CONFIRMATION_LIFETIME: SignedDuration = SignedDuration::from_mins(55);
const RETRY: SignedDuration = SignedDuration::from_mins(2);

/// A user's account at the provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub issuer: String,
    pub subject: String,
    /// The provider's names for the user's groups.
    pub groups: Vec<String>,
    /// The provider has stopped vouching for the user, until they sign in again.
    pub refused: bool,
}

/// What the provider has just said of someone.
#[derive(Clone)]
pub struct Vouched {
    pub link: Link,
    pub name: String,
    /// Only one that the provider has verified.
    pub email: Option<String>,
    pub refresh_token: Option<String>,
}

/// It changes at each check, so it is kept apart from the user, whom every process caches.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub user: UserId,
    /// With it, the provider can be asked while the user is away.
    pub refresh_token: Option<String>,
    confirmed_at: Timestamp,
    checked_at: Timestamp,
}

impl Store {
    /// The user with this issuer and subject. At a first sign-in it is the one to whom the admin
    /// gave that email, or else a new one. Also says whether the user is new.
    pub async fn sign_in_vouched(&self, vouched: &Vouched) -> Result<(User, bool), Failure> {
        let mut name = vouched.name.clone();
        loop {
            let known = match self.get(Table::Subjects, &vouched.link.key()).await? {
                Some(id) => Some(id),
                None => self.awaiting_link(vouched).await?,
            };
            let id = known.clone().unwrap_or_else(UserId::random);
            let fresh = match known {
                Some(_) => None,
                None => Some(self.newcomer(&id, &name, vouched).await?),
            };
            let link = |user: Option<&User>| {
                let mut user =
                    user.cloned().or_else(|| fresh.clone()).ok_or_else(UserId::unknown)?;
                if user.link.as_ref().is_some_and(|link| link.key() != vouched.link.key()) {
                    return Err(Failure::new(FailureKind::Conflict, "another account came first"));
                }
                user.take_word(vouched);
                Ok(Some(user))
            };
            match self.replace_user(&id, link).await {
                // A name is no proof of who someone is, so a namesake is another user.
                Err(failure) if failure.kind == FailureKind::Conflict => {
                    let start = String::from_iter(vouched.name.chars().take(MAX_NAME_LENGTH - 5));
                    name = format!("{start}-{}", random_hex::<2>());
                }
                user => {
                    let user = user?.ok_or_else(UserId::unknown)?;
                    self.renew_grant(&id, vouched).await?;
                    return Ok((user, fresh.is_some()));
                }
            }
        }
    }

    /// Whether the provider can be asked about the user later.
    pub async fn can_check(&self, user: &UserId) -> Result<bool, Failure> {
        let grant: Option<Grant> = self.get(Table::Grants, &grant_key(user)).await?;
        Ok(grant.is_some_and(|grant| grant.refresh_token.is_some()))
    }

    /// The users whom the provider was last asked about `interval` ago or more.
    pub async fn due_for_check(&self, interval: SignedDuration) -> Result<Vec<UserId>, Failure> {
        let mut grants: Vec<Grant> = self.values(Table::Grants, "").await?;
        grants.retain(|grant| grant.is_due(self.now(), interval));
        Ok(grants.into_iter().map(|grant| grant.user).collect())
    }

    /// Only one process gets the grant, since a provider may take a refresh token only once.
    pub async fn claim_check(
        &self,
        user: &UserId,
        interval: SignedDuration,
    ) -> Result<Option<Grant>, Failure> {
        let (grant, guard) = self.get_guarded::<Grant>(Table::Grants, &grant_key(user)).await?;
        let Some(grant) = grant.filter(|it| it.is_due(self.now(), interval)) else {
            return Ok(None);
        };
        let claimed =
            put(Table::Grants, &guard.key, &Grant { checked_at: self.now(), ..grant.clone() });
        Ok(self.write_if(vec![guard], vec![claimed]).await?.then_some(grant))
    }

    /// For a provider that has given a new refresh token, whatever else it then says.
    pub async fn replace_refresh_token(
        &self,
        grant: &mut Grant,
        new: Option<String>,
    ) -> Result<bool, Failure> {
        loop {
            let (stored, guard) =
                self.get_guarded::<Grant>(Table::Grants, &grant_key(&grant.user)).await?;
            // A sign-in meanwhile has the newer word.
            let Some(stored) = stored.filter(|it| it.refresh_token == grant.refresh_token) else {
                return Ok(false);
            };
            let replaced = Grant { refresh_token: new.clone(), ..stored };
            let write = put(Table::Grants, &guard.key, &replaced);
            if self.write_if(vec![guard], vec![write]).await? {
                *grant = replaced;
                return Ok(true);
            }
        }
    }

    /// The provider still vouches for the user.
    pub async fn confirm(&self, user: &UserId, vouched: &Vouched) -> Result<(), Failure> {
        let update = |user: &mut User| {
            if user.link.as_ref().is_none_or(|link| link.key() != vouched.link.key()) {
                return Err(Failure::new(
                    FailureKind::Conflict,
                    "the user has another account now",
                ));
            }
            user.take_word(vouched);
            Ok(())
        };
        self.change_user(user, update).await?;
        self.renew_grant(user, vouched).await
    }

    /// Ends all of the user's access at once. Their tokens for scripts work again after a sign-in.
    pub async fn refuse_link(&self, user: &UserId) -> Result<User, Failure> {
        let refuse = |user: &mut User| {
            user.link.iter_mut().for_each(|link| link.refused = true);
            user.tokens.retain(|token| !token.kind.is_from_sign_in());
            Ok(())
        };
        self.change_user(user, refuse).await
    }

    /// Whether the user is enabled, and any provider of theirs has vouched for them lately.
    pub(crate) async fn has_access(&self, user: &User) -> Result<bool, Failure> {
        let Some(link) = user.link.as_ref().filter(|_| !user.disabled) else {
            return Ok(!user.disabled);
        };
        let (now, cached) = (self.now(), self.confirmed_until.lock().get(&user.id).copied());
        if link.refused || cached.is_some_and(|until| now < until) {
            return Ok(!link.refused);
        }
        // Someone whom the admin has linked keeps their tokens until their first sign-in.
        let grant: Option<Grant> = self.get(Table::Grants, &grant_key(&user.id)).await?;
        let until = grant.map_or(now, |grant| grant.confirmed_at) + CONFIRMATION_LIFETIME;
        self.confirmed_until.lock().insert(user.id.clone(), until);
        Ok(now < until)
    }

    async fn awaiting_link(&self, vouched: &Vouched) -> Result<Option<UserId>, Failure> {
        let Some(email) = &vouched.email else { return Ok(None) };
        let has_email =
            |user: &User| user.email.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(email));
        let mut users =
            self.users().await?.into_iter().filter(|it| it.link.is_none() && has_email(it));
        Ok(users.next().filter(|_| users.next().is_none()).map(|user| user.id))
    }

    /// Defaults of their groups win over those for all new users.
    async fn newcomer(&self, id: &UserId, name: &str, vouched: &Vouched) -> Result<User, Failure> {
        let snapshot = self.current_snapshot().await?;
        let mut user = User::new(id.clone(), name, self.now());
        user.link = Some(vouched.link.clone());
        let inherited = Terms::new(user.clone(), &snapshot.groups).allowance;
        user.allowance = Allowance::for_newcomer(&snapshot.settings.new_users, &inherited);
        Ok(user)
    }

    async fn renew_grant(&self, user: &UserId, vouched: &Vouched) -> Result<(), Failure> {
        loop {
            let (earlier, guard) =
                self.get_guarded::<Grant>(Table::Grants, &grant_key(user)).await?;
            let refresh_token = vouched.refresh_token.clone().or_else(|| earlier?.refresh_token);
            let now = self.now();
            let grant =
                Grant { user: user.clone(), refresh_token, confirmed_at: now, checked_at: now };
            let write = put(Table::Grants, &guard.key, &grant);
            if self.write_if(vec![guard], vec![write]).await? {
                return Ok(());
            }
        }
    }
}

impl User {
    /// For the admin. Sign-ins with another account end.
    pub fn link_to(&mut self, link: Option<Link>) {
        if self.link.as_ref().map(Link::key) != link.as_ref().map(Link::key) {
            self.tokens.retain(|token| !token.kind.is_from_sign_in());
            self.link = link;
        }
    }

    fn take_word(&mut self, vouched: &Vouched) {
        self.link = Some(vouched.link.clone());
        self.email = vouched.email.clone().or(self.email.take());
    }
}

impl Link {
    pub fn new(issuer: &str, subject: &str) -> Self {
        Self { issuer: issuer.into(), subject: subject.into(), groups: Vec::new(), refused: false }
    }

    pub(crate) fn key(&self) -> String {
        encode(&(&self.issuer, &self.subject))
    }
}

impl Grant {
    fn is_due(&self, now: Timestamp, interval: SignedDuration) -> bool {
        // After a check that got no answer, the next comes soon.
        let wait = if self.confirmed_at < self.checked_at { interval.min(RETRY) } else { interval };
        self.refresh_token.is_some() && now.duration_since(self.checked_at) >= wait
    }
}

pub(crate) fn grant_key(user: &UserId) -> String {
    format!("{user}/grant")
}
