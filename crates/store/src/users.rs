use std::collections::HashMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use remote_llm_protocol::{Failure, FailureKind, Model, Secret};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::backend::{Table, Write};
use crate::documents::{delete, put};
use crate::snapshot::new_revision;
use crate::{Identity, Order, Period, Span, Store, Token, UserId};

/// Small enough to be exact in a JSON or Lua number.
pub const MAX_TOKEN_LIMIT: u64 = 1_000_000_000_000_000;

const MAX_NAME_LENGTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub id: UserId,
    /// Unique, whatever its case.
    pub name: String,
    pub disabled: bool,
    pub allowance: Allowance,
    pub last_model: Option<Model>,
    pub created_at: Timestamp,
    pub tokens: Vec<Token>,
    top_up: Option<TopUp>,
}

/// What the admin allows a user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Allowance {
    pub pinned_model: Option<Model>,
    pub token_limit: Option<u64>,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct TopUp {
    tokens: u64,
    at: Timestamp,
}

impl Store {
    /// Also returns the user's first token, which cannot be read again.
    pub async fn create_user(&self, new: NewUser) -> Result<(User, Secret), Failure> {
        let allowance = match new.allowance {
            Some(allowance) => allowance,
            None => self.settings().await?.new_users.clone(),
        };
        let (token, secret) = Token::generate(Token::FIRST_NAME, self.now());
        let user = User {
            id: UserId::random(),
            name: new.name.trim().to_owned(),
            disabled: false,
            allowance,
            last_model: None,
            created_at: self.now(),
            tokens: vec![token],
            top_up: None,
        };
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
    async fn replace_user(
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
                let folded = new.name.to_lowercase();
                let (holder, guard) = self.get_guarded::<UserId>(Table::Names, &folded).await?;
                if holder.is_some_and(|holder| holder != *id) {
                    let message = format!("the name {} is taken", new.name);
                    return Err(Failure::new(FailureKind::Conflict, message));
                }
                guards.push(guard);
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
        for table in
            [Table::Projects, Table::Instructions, Table::Personal, Table::Sessions, Table::Owners]
        {
            let documents = self.list::<IgnoredAny>(table, &format!("{id}/")).await?;
            writes.extend(documents.into_iter().map(|(key, _)| delete(table, key)));
        }
        Ok(writes)
    }
}

impl User {
    pub fn top_up_in(&self, period: Span) -> u64 {
        self.top_up.filter(|top_up| period.contains(top_up.at)).map_or(0, |top_up| top_up.tokens)
    }

    pub fn add_top_up(
        &mut self,
        tokens: u64,
        at: Timestamp,
        zone: &TimeZone,
    ) -> Result<(), Failure> {
        if self.allowance.token_limit.is_none() {
            return Err(Failure::invalid("a user without a limit needs no top-up"));
        }
        let tokens = self.top_up_at(at, zone).saturating_add(tokens);
        self.top_up = Some(TopUp { tokens, at });
        check_limit(Some(tokens))
    }

    /// Takes back `tokens` of the present period's top-up, or else all of it.
    pub fn take_back_top_up(
        &mut self,
        tokens: Option<u64>,
        at: Timestamp,
        zone: &TimeZone,
    ) -> Result<(), Failure> {
        let granted = self.top_up_at(at, zone);
        let tokens = granted
            .checked_sub(tokens.unwrap_or(granted))
            .ok_or_else(|| Failure::invalid(format!("this period's top-up is only {granted}")))?;
        self.top_up = (tokens > 0).then_some(TopUp { tokens, at });
        Ok(())
    }

    pub fn top_up_at(&self, time: Timestamp, zone: &TimeZone) -> u64 {
        self.top_up_in(self.allowance.reset_every.around(time, zone))
    }

    fn check(&self) -> Result<(), Failure> {
        check_name("a user's name", &self.name)?;
        self.allowance.check()
    }

    pub(crate) fn insertion(&self) -> impl Iterator<Item = Write> {
        let tokens = self.tokens.iter().map(|token| {
            let identity = Identity { user: self.id.clone(), token: token.id.clone() };
            put(Table::Tokens, &token.hash, &identity)
        });
        let name = put(Table::Names, self.name.to_lowercase(), &self.id);
        tokens.chain([name, put(Table::Users, &self.id, self)])
    }

    fn removal(&self, successor: Option<&Self>) -> Vec<Write> {
        let mut writes = vec![delete(Table::Names, self.name.to_lowercase())];
        let kept = successor.map_or(&[][..], |user| &user.tokens);
        for token in self.tokens.iter().filter(|token| !kept.contains(token)) {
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
    pub(crate) fn check(&self) -> Result<(), Failure> {
        if self.session_cap == Some(0) {
            return Err(Failure::invalid("a cap on sessions must be at least 1"));
        }
        check_limit(self.token_limit)
    }
}

pub(crate) fn check_limit(limit: Option<u64>) -> Result<(), Failure> {
    if limit > Some(MAX_TOKEN_LIMIT) {
        return Err(Failure::invalid(format!("a limit must be at most {MAX_TOKEN_LIMIT} tokens")));
    }
    Ok(())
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
