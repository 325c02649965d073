use std::collections::HashMap;

use jiff::Timestamp;
use remote_llm_protocol::{Dollars, Failure, FailureKind, Model, Secret};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::backend::{Table, Write};
use crate::budgets::check_limits;
use crate::documents::{delete, put};
use crate::links::grant_key;
use crate::snapshot::new_revision;
use crate::top_ups::Granted;
use crate::{GroupId, Identity, Link, Order, Period, Store, Token, TokenRequest, UserId};

pub(crate) const MAX_NAME_LENGTH: usize = 64;
const MAX_FIELD_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub id: UserId,
    /// Unique, whatever its case.
    pub name: String,
    #[serde(default)]
    pub email: Option<String>,
    #[serde(default)]
    pub role: Role,
    /// Those that the admin has put the user in. Some may be deleted.
    #[serde(default)]
    pub groups: Vec<GroupId>,
    #[serde(default)]
    pub link: Option<Link>,
    pub disabled: bool,
    pub allowance: Allowance,
    pub last_model: Option<Model>,
    pub created_at: Timestamp,
    pub tokens: Vec<Token>,
    pub(crate) top_up: Option<Granted>,
}

/// What the admin allows a user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Allowance {
    pub pinned_model: Option<Model>,
    pub token_limit: Option<u64>,
    pub cost_limit: Option<Dollars>,
    /// `day`, `week`, `month`, or a duration such as `12h`.
    #[schema(value_type = String)]
    pub reset_every: Period,
    /// How many of the user's sessions may run at once.
    pub session_cap: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct NewUser {
    pub name: String,
    /// Without one, the user gets the settings' allowance for new users.
    pub allowance: Option<Allowance>,
}

/// What a user may do on the admin's pages.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Role {
    #[default]
    User,
    /// Sees only usage.
    Viewer,
    Admin,
}

impl Store {
    /// Also returns the user's first token, which cannot be read again.
    pub async fn create_user(&self, new: NewUser) -> Result<(User, Secret), Failure> {
        let usual = self.settings().await?.new_users.clone();
        let allow = |user: &mut User| user.allowance = new.allowance.unwrap_or(usual);
        self.create_user_with(&new.name, TokenRequest::FIRST, allow).await
    }

    /// As [`Self::create_user`], for a user whose other fields `fill` sets.
    pub async fn create_user_with(
        &self,
        name: &str,
        first_token: TokenRequest<'_>,
        fill: impl FnOnce(&mut User),
    ) -> Result<(User, Secret), Failure> {
        let (token, secret) = Token::generate(first_token, self.now())?;
        let mut user = User::new(UserId::random(), name, self.now());
        fill(&mut user);
        user.tokens = vec![token];
        self.replace_user(&user.id, |_| Ok(Some(user.clone()))).await?;
        Ok((user, secret))
    }

    pub async fn user(&self, id: &UserId) -> Result<Option<User>, Failure> {
        self.get(Table::Users, id.as_str()).await
    }

    /// In the order of their names.
    pub async fn users(&self) -> Result<Vec<User>, Failure> {
        let mut users: Vec<User> = self.values(Table::Users, "").await?;
        users.sort_by_cached_key(|user| user.name.to_lowercase());
        Ok(users)
    }

    /// The last names of deleted users, whose usage stays in the ledger.
    pub async fn former_users(&self) -> Result<HashMap<UserId, String>, Failure> {
        let names = self.list(Table::FormerUsers, "").await?;
        names.into_iter().map(|(id, name)| Ok((id.try_into()?, name))).collect()
    }

    /// `change` runs again if another process changed the user meanwhile.
    pub async fn change_user(
        &self,
        id: &UserId,
        change: impl Fn(&mut User) -> Result<(), Failure>,
    ) -> Result<User, Failure> {
        let changed = self.replace_user(id, |user| {
            let mut user = user.cloned().ok_or_else(UserId::unknown)?;
            change(&mut user)?;
            user.name = user.name.trim().to_owned();
            Ok(Some(user))
        });
        changed.await?.ok_or_else(UserId::unknown)
    }

    pub async fn remember_model(&self, id: &UserId, model: &Model) -> Result<(), Failure> {
        let remember = |user: &mut User| {
            user.last_model = Some(model.clone());
            Ok(())
        };
        self.change_user(id, remember).await.map(drop)
    }

    /// Removes the user with their tokens, project settings and sessions, and orders the gateways
    /// to remove their files. Their usage stays, since the account's limit counts it.
    pub async fn delete_user(&self, id: &UserId) -> Result<(), Failure> {
        self.replace_user(id, |user| user.map(|_| None).ok_or_else(UserId::unknown)).await.map(drop)
    }

    /// The one place where a user is written, so that the indexes always agree with it.
    pub(crate) async fn replace_user(
        &self,
        id: &UserId,
        replace: impl Fn(Option<&User>) -> Result<Option<User>, Failure>,
    ) -> Result<Option<User>, Failure> {
        loop {
            let (old, guard) = self.get_guarded::<User>(Table::Users, id.as_str()).await?;
            let new = replace(old.as_ref())?;
            if new == old {
                return Ok(new);
            }
            let mut guards = vec![guard];
            let mut writes = vec![new_revision()];
            if let Some(old) = &old {
                writes.extend(old.removal(new.as_ref()));
            }
            if let Some(new) = &new {
                new.check()?;
                for (table, key, refusal) in new.unique_keys() {
                    let (holder, guard) = self.get_guarded::<UserId>(table, &key).await?;
                    if holder.is_some_and(|holder| holder != *id) {
                        return Err(Failure::new(FailureKind::Conflict, refusal));
                    }
                    guards.push(guard);
                }
                writes.extend(new.insertion());
            } else {
                writes.extend(self.removal_of_belongings(id).await?);
            }
            if self.write_if(guards, writes).await? {
                return Ok(new);
            }
        }
    }

    async fn removal_of_belongings(&self, id: &UserId) -> Result<Vec<Write>, Failure> {
        let mut writes = self.delivery(&Order::DeleteUser(id.clone())).await?;
        for table in [
            Table::Projects,
            Table::Instructions,
            Table::Personal,
            Table::Notifications,
            Table::Sessions,
            Table::Owners,
        ] {
            let documents = self.list::<IgnoredAny>(table, &format!("{id}/")).await?;
            writes.extend(documents.into_iter().map(|(key, _)| delete(table, key)));
        }
        Ok(writes)
    }
}

impl User {
    pub(crate) fn new(id: UserId, name: &str, created_at: Timestamp) -> Self {
        Self {
            id,
            name: name.trim().to_owned(),
            email: None,
            role: Role::default(),
            groups: Vec::new(),
            link: None,
            disabled: false,
            allowance: Allowance::default(),
            last_model: None,
            created_at,
            tokens: Vec::new(),
            top_up: None,
        }
    }

    fn check(&self) -> Result<(), Failure> {
        check_name("a user's name", &self.name)?;
        let is_plain = |text: &str| {
            (1..=MAX_FIELD_BYTES).contains(&text.len()) && !text.contains(char::is_control)
        };
        if self.email.as_ref().is_some_and(|email| !is_plain(email) || !email.contains('@')) {
            return Err(Failure::invalid("an email address is written like ann@example.com"));
        }
        if self.link.as_ref().is_some_and(|link| !is_plain(&link.subject)) {
            return Err(Failure::invalid(format!(
                "a subject has 1 to {MAX_FIELD_BYTES} characters"
            )));
        }
        self.allowance.check()
    }

    /// What no other user may have, each with the words for a clash.
    fn unique_keys(&self) -> impl Iterator<Item = (Table, String, String)> {
        let name =
            (Table::Names, self.name.to_lowercase(), format!("the name {} is taken", self.name));
        let subject = self.link.iter().map(|link| {
            (Table::Subjects, link.key(), "another user is linked to that subject".to_owned())
        });
        [name].into_iter().chain(subject)
    }

    pub(crate) fn insertion(&self) -> impl Iterator<Item = Write> {
        let tokens = self.tokens.iter().map(|token| {
            let identity = Identity { user: self.id.clone(), token: token.id.clone() };
            put(Table::Tokens, &token.hash, &identity)
        });
        let unique = self.unique_keys().map(|(table, key, _)| put(table, key, &self.id));
        tokens.chain(unique).chain([put(Table::Users, &self.id, self)])
    }

    fn removal(&self, successor: Option<&Self>) -> Vec<Write> {
        let mut writes =
            Vec::from_iter(self.unique_keys().map(|(table, key, _)| delete(table, key)));
        if self.link.as_ref().map(Link::key)
            != successor.and_then(|it| it.link.as_ref()).map(Link::key)
        {
            writes.push(delete(Table::Grants, grant_key(&self.id)));
        }
        let kept = successor.map_or(&[][..], |user| &user.tokens);
        for token in self.tokens.iter().filter(|token| kept.iter().all(|it| it.id != token.id)) {
            writes.push(delete(Table::Tokens, &token.hash));
            writes.push(delete(Table::TokenUses, format!("{}/{}", self.id, token.id)));
        }
        if successor.is_none() {
            writes.push(delete(Table::Users, &self.id));
            writes.push(put(Table::FormerUsers, &self.id, &self.name));
        }
        writes
    }
}

impl Allowance {
    pub fn is_limited(&self) -> bool {
        self.token_limit.is_some() || self.cost_limit.is_some()
    }

    /// The `usual` one for new users, less what would hide the defaults of the user's groups.
    pub fn for_newcomer(usual: &Self, from_groups: &Self) -> Self {
        let limits = if from_groups.is_limited() { Self::default() } else { usual.clone() };
        Self {
            pinned_model: usual.pinned_model.clone().filter(|_| from_groups.pinned_model.is_none()),
            session_cap: usual.session_cap.filter(|_| from_groups.session_cap.is_none()),
            ..limits
        }
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        if self.session_cap == Some(0) {
            return Err(Failure::invalid("a cap on sessions must be at least 1"));
        }
        check_limits(self.token_limit, self.cost_limit)
    }
}

/// Names are shown in terminals and tables, where control and direction marks could disguise them.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Failure> {
    let hidden = |character: char| {
        character.is_control()
            || matches!(character, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    if !(1..=MAX_NAME_LENGTH).contains(&name.chars().count()) || name.contains(hidden) {
        let message = format!("{what} must have 1 to {MAX_NAME_LENGTH} visible characters");
        return Err(Failure::invalid(message));
    }
    Ok(())
}
