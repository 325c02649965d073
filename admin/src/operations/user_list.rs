//! Users as the admin sees them, with where they stand.

use std::cmp::Reverse;

use jiff::Timestamp;
use remote_llm_protocol::{Dollars, Failure, Model};
use remote_llm_store::{
    Allowance, Budget, Budgets, GroupId, Period, Role, Scope, Terms, User, UserId,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserInfo {
    pub id: UserId,
    pub name: String,
    pub email: Option<String>,
    pub role: Role,
    /// Those that the admin has put the user in, and those that follow the identity provider.
    pub groups: Vec<GroupId>,
    /// Who the user is at the identity provider.
    pub subject: Option<String>,
    /// The identity provider has stopped vouching for the user, who has no access until they sign in.
    pub refused_by_provider: bool,
    pub disabled: bool,
    pub pinned_model: Option<Model>,
    pub token_limit: Option<u64>,
    /// In US dollars.
    pub cost_limit: Option<Dollars>,
    #[schema(value_type = String)]
    pub reset_every: Period,
    pub session_cap: Option<u32>,
    /// The user's own values, with the defaults of their groups where those say nothing.
    pub in_force: Allowance,
    /// Tokens above the limit, for this period only.
    pub top_up: u64,
    /// The same in dollars.
    pub cost_top_up: Dollars,
    /// In this period, with cache reads at their weight.
    pub tokens_used: u64,
    pub cost_used: Dollars,
    #[schema(value_type = String, format = DateTime)]
    pub reset_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// The last use of any of the user's tokens.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_seen_at: Option<Timestamp>,
    /// The limit that is spent, and refuses the user's calls. Of several, the one that resets last.
    #[schema(inline)]
    pub stopped_by: Option<Limit>,
    #[serde(skip)]
    pub budgets: Budgets,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Limit {
    User,
    Group,
    Account,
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
    /// A part of the name or the email, in any case.
    #[serde(default)]
    pub search: String,
    /// Only this group's members.
    #[param(nullable = false)]
    pub group: Option<GroupId>,
    #[serde(default)]
    #[param(inline)]
    pub sort: UserOrder,
}

/// By name, by the tokens or the dollars used in this period, or by the share of the limit.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum UserOrder {
    #[default]
    Name,
    Used,
    Cost,
    Share,
}

impl Admin {
    pub async fn users(&self, query: &UserQuery) -> Result<Vec<UserInfo>, Failure> {
        let (search, mut users) = (query.search.trim().to_lowercase(), self.store.users().await?);
        users.retain(|user| {
            user.email.iter().chain([&user.name]).any(|it| it.to_lowercase().contains(&search))
        });
        let mut users = self.describe(users).await?;
        users.retain(|user| query.group.as_ref().is_none_or(|group| user.groups.contains(group)));
        let share = |user: &UserInfo| user.budgets.own.fuller().share();
        match query.sort {
            UserOrder::Name => {}
            UserOrder::Used => users.sort_by_key(|user| Reverse(user.tokens_used)),
            UserOrder::Cost => users.sort_by_key(|user| Reverse(user.cost_used)),
            UserOrder::Share => users.sort_by(|one, other| share(other).total_cmp(&share(one))),
        }
        Ok(users)
    }

    pub async fn user(&self, id: &UserId) -> Result<UserInfo, Failure> {
        self.describe_one(self.stored_user(id).await?).await
    }

    pub(super) async fn describe_one(&self, user: User) -> Result<UserInfo, Failure> {
        Ok(self.describe(vec![user]).await?.remove(0))
    }

    async fn describe(&self, users: Vec<User>) -> Result<Vec<UserInfo>, Failure> {
        let (settings, groups, now) =
            (self.store.settings().await?, self.store.groups().await?, self.store.now());
        let uses = self.store.token_uses((users.len() == 1).then(|| &users[0].id)).await?;
        let all = Vec::from_iter(users.into_iter().map(|user| Terms::new(user, &groups)));
        let mut own =
            Vec::from_iter(all.iter().map(|terms| Budget::of_user(terms, &settings, now)));
        let mut shared = vec![Budget::of_account(&settings, now)];
        shared.extend(groups.iter().map(|group| Budget::of_group(group, &settings, now)));
        self.store.measure(Vec::from_iter(shared.iter_mut().chain(&mut own)), &settings).await?;

        let described =
            all.into_iter().zip(own).map(|(Terms { user, groups, allowance, .. }, own)| {
                let groups = Vec::from_iter(groups.iter().map(|group| group.id.clone()));
                let applies =
                    |it: &&Budget| !matches!(&it.scope, Scope::Group(id) if !groups.contains(id));
                let top_up = user.top_up_in(own.period);
                let budgets =
                    Budgets { own, shared: shared.iter().filter(applies).cloned().collect() };
                UserInfo {
                    last_seen_at: user
                        .tokens
                        .iter()
                        .filter_map(|token| uses.get(&token.id))
                        .max()
                        .copied(),
                    top_up: top_up.tokens,
                    cost_top_up: top_up.cost,
                    tokens_used: budgets.own.tokens.used,
                    cost_used: Dollars::from_nanos(budgets.own.cost.used),
                    reset_at: budgets.own.period.end,
                    stopped_by: budgets.stopping().map(|budget| match budget.scope {
                        Scope::User(_) => Limit::User,
                        Scope::Group(_) => Limit::Group,
                        _ => Limit::Account,
                    }),
                    budgets,
                    groups,
                    in_force: allowance,
                    id: user.id,
                    name: user.name,
                    email: user.email,
                    role: user.role,
                    refused_by_provider: user.link.as_ref().is_some_and(|link| link.refused),
                    subject: user.link.map(|link| link.subject),
                    disabled: user.disabled,
                    pinned_model: user.allowance.pinned_model,
                    token_limit: user.allowance.token_limit,
                    cost_limit: user.allowance.cost_limit,
                    reset_every: user.allowance.reset_every,
                    session_cap: user.allowance.session_cap,
                    created_at: user.created_at,
                }
            });
        Ok(described.collect())
    }
}

impl UserInfo {
    pub fn account(&self) -> &Budget {
        &self.budgets.shared[0]
    }
}
