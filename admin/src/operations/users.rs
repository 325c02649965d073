use std::cmp::Reverse;

use jiff::Timestamp;
use parking_lot::Mutex;
use remote_llm_protocol::{Failure, FailureKind, Model};
use remote_llm_store::{Allowance, AuditKind, NewUser, Period, Standing, User, UserId};
use remote_llm_web::tokens::IssuedToken;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Field, concurrent_change, differences, listed, or_none, present, set};
use crate::Admin;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserInfo {
    pub id: UserId,
    pub name: String,
    pub disabled: bool,
    pub pinned_model: Option<Model>,
    pub token_limit: Option<u64>,
    #[schema(value_type = String)]
    pub reset_every: Period,
    pub session_cap: Option<u32>,
    /// Tokens above the limit, for this period only.
    pub top_up: u64,
    /// In this period, with cache reads at their weight.
    pub tokens_used: u64,
    #[schema(value_type = String, format = DateTime)]
    pub reset_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// The last use of any of the user's tokens.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_seen_at: Option<Timestamp>,
    /// The limit that is spent, and refuses the user's calls. Of two, the one that resets later.
    #[schema(inline)]
    pub stopped_by: Option<Limit>,
    #[serde(skip)]
    pub standing: Standing,
    #[serde(skip)]
    pub account: Standing,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Limit {
    User,
    Account,
}

/// A field that is left out keeps its value, or for a new user takes the default. `null` clears it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UserChange {
    /// Needed for a new user.
    #[schema(min_length = 1, max_length = 64)]
    pub name: Option<String>,
    pub disabled: Option<bool>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Model>)]
    pub pinned_model: Option<Option<Model>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub token_limit: Option<Option<u64>>,
    /// `day`, `week`, `month`, or a duration such as `12h`.
    #[schema(value_type = Option<String>, examples("month", "12h"))]
    pub reset_every: Option<Period>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub session_cap: Option<Option<u32>>,
}

#[derive(Clone, Copy)]
pub enum TopUpChange {
    Add(u64),
    /// That many tokens, or else all.
    TakeBack(Option<u64>),
}

#[derive(Serialize, ToSchema)]
pub struct CreatedUser {
    #[serde(flatten)]
    pub user: UserInfo,
    /// Shown this once.
    pub token: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfUser {
    /// Only this user's.
    #[param(nullable = false)]
    pub user: Option<UserId>,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UserQuery {
    /// A part of the name, in any case.
    #[serde(default)]
    pub search: String,
    #[serde(default)]
    #[param(inline)]
    pub sort: UserOrder,
}

/// By name, by the tokens used in this period, or by the share of the limit that is used.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum UserOrder {
    #[default]
    Name,
    Used,
    Share,
}

impl Admin {
    pub async fn users(&self, query: &UserQuery) -> Result<Vec<UserInfo>, Failure> {
        let (search, mut users) = (query.search.trim().to_lowercase(), self.store.users().await?);
        users.retain(|user| user.name.to_lowercase().contains(&search));
        let mut users = self.describe(users).await?;
        match query.sort {
            UserOrder::Name => {}
            UserOrder::Used => users.sort_by_key(|user| Reverse(user.tokens_used)),
            UserOrder::Share => {
                users.sort_by(|one, other| other.standing.share().total_cmp(&one.standing.share()))
            }
        }
        Ok(users)
    }

    pub async fn user(&self, id: &UserId) -> Result<UserInfo, Failure> {
        self.describe_one(self.stored_user(id).await?).await
    }

    pub async fn create_user(&self, fields: UserChange) -> Result<CreatedUser, Failure> {
        if fields.disabled == Some(true) {
            return Err(Failure::invalid("a new user cannot be disabled"));
        }
        let mut allowance = self.store.settings().await?.new_users.clone();
        let default_pin = allowance.pinned_model.clone();
        fields.apply(&mut allowance);
        self.check_new_pin(default_pin.as_ref(), allowance.pinned_model.as_ref()).await?;
        let new = NewUser { name: fields.name.unwrap_or_default(), allowance: Some(allowance) };
        let (user, token) = self.store.create_user(new).await?;
        let terms = listed(allowance_fields(&user.allowance));
        self.log_changes(AuditKind::CreateUser, &user.name, terms).await;
        Ok(CreatedUser { user: self.describe_one(user).await?, token: token.expose().to_owned() })
    }

    /// With a `base`, the change is refused unless the user is still like that.
    pub async fn change_user(
        &self,
        id: &UserId,
        change: UserChange,
        base: Option<&User>,
    ) -> Result<UserInfo, Failure> {
        let old_pin = self.stored_user(id).await?.allowance.pinned_model;
        self.check_new_pin(old_pin.as_ref(), change.pinned_model.as_ref().and_then(Option::as_ref))
            .await?;
        let apply = |user: &mut User| {
            if base.is_some_and(|base| user_fields(base) != user_fields(user)) {
                return Err(concurrent_change());
            }
            set(&mut user.name, &change.name);
            set(&mut user.disabled, &change.disabled);
            change.apply(&mut user.allowance);
            Ok(())
        };
        self.change_and_log(id, AuditKind::ChangeUser, user_fields, apply).await
    }

    pub async fn delete_user(&self, id: &UserId) -> Result<(), Failure> {
        let user = self.stored_user(id).await?;
        self.store.delete_user(id).await?;
        self.log(AuditKind::DeleteUser, &user.name, "done").await;
        Ok(())
    }

    pub async fn top_up(&self, id: &UserId, change: TopUpChange) -> Result<UserInfo, Failure> {
        let (settings, now) = (self.store.settings().await?, self.store.now());
        let zone = &settings.time_zone;
        let fields = |user: &User| vec![("top-up", user.top_up_at(now, zone).to_string())];
        let apply = |user: &mut User| match change {
            TopUpChange::Add(tokens) => user.add_top_up(tokens, now, zone),
            TopUpChange::TakeBack(tokens) => user.take_back_top_up(tokens, now, zone),
        };
        self.change_and_log(id, AuditKind::TopUp, fields, apply).await
    }

    pub async fn rotate_tokens(&self, id: &UserId) -> Result<IssuedToken, Failure> {
        let user = self.stored_user(id).await?;
        let (token, secret) = self.store.rotate_tokens(id).await?;
        self.log(AuditKind::RotateTokens, &user.name, "done").await;
        Ok(IssuedToken { id: token.id, name: token.name, token: secret.expose().to_owned() })
    }

    pub async fn stored_user(&self, id: &UserId) -> Result<User, Failure> {
        if let Some(user) = self.store.user(id).await? {
            return Ok(user);
        }
        Err(self.store.former_users().await?.get(id).map_or_else(UserId::unknown, |name| {
            Failure::new(FailureKind::NotFound, format!("the user {name} was deleted"))
                .hint("their usage and audit entries remain")
        }))
    }

    /// Makes the change, and logs how it changed the `fields`.
    async fn change_and_log(
        &self,
        id: &UserId,
        kind: AuditKind,
        fields: impl Fn(&User) -> Vec<Field>,
        change: impl Fn(&mut User) -> Result<(), Failure>,
    ) -> Result<UserInfo, Failure> {
        let before = Mutex::default();
        let change = |user: &mut User| {
            *before.lock() = (user.name.clone(), fields(user));
            change(user)
        };
        let after = self.store.change_user(id, change).await?;
        let (name, before) = before.into_inner();
        self.log_changes(kind, &name, differences(before, fields(&after))).await;
        self.describe_one(after).await
    }

    async fn describe(&self, users: Vec<User>) -> Result<Vec<UserInfo>, Failure> {
        let (account, standings) =
            self.store.standings(&users, &*self.store.settings().await?).await?;
        let alone = (users.len() == 1).then(|| &users[0].id);
        let uses = self.store.token_uses(alone).await?;
        let described = users.into_iter().zip(standings).map(|(user, standing)| UserInfo {
            last_seen_at: user.tokens.iter().filter_map(|token| uses.get(&token.id)).max().copied(),
            top_up: user.top_up_in(standing.period),
            tokens_used: standing.used,
            reset_at: standing.period.end,
            stopped_by: stopped_by(&standing, &account),
            standing,
            account,
            id: user.id,
            name: user.name,
            disabled: user.disabled,
            pinned_model: user.allowance.pinned_model,
            token_limit: user.allowance.token_limit,
            reset_every: user.allowance.reset_every,
            session_cap: user.allowance.session_cap,
            created_at: user.created_at,
        });
        Ok(described.collect())
    }

    async fn describe_one(&self, user: User) -> Result<UserInfo, Failure> {
        Ok(self.describe(vec![user]).await?.remove(0))
    }
}

impl UserChange {
    fn apply(&self, allowance: &mut Allowance) {
        set(&mut allowance.pinned_model, &self.pinned_model);
        set(&mut allowance.token_limit, &self.token_limit);
        set(&mut allowance.reset_every, &self.reset_every);
        set(&mut allowance.session_cap, &self.session_cap);
    }
}

fn stopped_by(own: &Standing, account: &Standing) -> Option<Limit> {
    let spent =
        [(Limit::Account, account), (Limit::User, own)].into_iter().filter(|(_, it)| it.is_spent());
    spent.max_by_key(|(_, standing)| standing.period.end).map(|(limit, _)| limit)
}

pub(super) fn allowance_fields(allowance: &Allowance) -> Vec<Field> {
    vec![
        ("limit", or_none(allowance.token_limit)),
        ("period", allowance.reset_every.to_string()),
        ("pin", or_none(allowance.pinned_model.as_ref())),
        ("session cap", or_none(allowance.session_cap)),
    ]
}

fn user_fields(user: &User) -> Vec<Field> {
    let state = if user.disabled { "disabled" } else { "enabled" };
    let own = vec![("name", user.name.clone()), ("state", state.to_owned())];
    [own, allowance_fields(&user.allowance)].concat()
}
