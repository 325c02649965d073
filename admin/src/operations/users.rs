//! Making and changing users.

use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::{Dollars, Failure, FailureKind, Model};
use remote_llm_store::{
    Allowance, AuditKind, Group, GroupId, Link, Period, Role, Terms, TokenId, TokenRequest, TopUp,
    User, UserId,
};
use remote_llm_web::tokens::{self, IssuedToken};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::user_list::UserInfo;
use super::{
    Field, allowance_fields, concurrent_change, differences, listed, or_none, present, set,
};
use crate::Admin;

/// A field that is left out keeps its value, or for a new user takes the default. `null` clears it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UserChange {
    /// Needed for a new user.
    #[schema(min_length = 1, max_length = 64)]
    pub name: Option<String>,
    /// The first sign-in for which the identity provider has verified this address is this user's.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub email: Option<Option<String>>,
    /// Links the user to this account at the identity provider.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub subject: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Role>)]
    pub role: Option<Option<Role>>,
    /// Groups that follow the identity provider stay, whatever this says.
    pub groups: Option<Vec<GroupId>>,
    pub disabled: Option<bool>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Model>)]
    pub pinned_model: Option<Option<Model>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub token_limit: Option<Option<u64>>,
    /// In US dollars.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Dollars>)]
    pub cost_limit: Option<Option<Dollars>>,
    /// `day`, `week`, `month`, or a duration such as `12h`.
    #[schema(value_type = Option<String>, examples("month", "12h"))]
    pub reset_every: Option<Period>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub session_cap: Option<Option<u32>>,
}

#[derive(Clone, Copy)]
pub enum TopUpChange {
    Add(TopUp),
    /// That much, or else all.
    TakeBack(Option<TopUp>),
}

#[derive(Serialize, ToSchema)]
pub struct CreatedUser {
    #[serde(flatten)]
    pub user: UserInfo,
    /// Shown this once.
    pub token: String,
}

/// A change, with what it needs from outside the user.
struct Checked<'a> {
    change: &'a UserChange,
    groups: Vec<Arc<Group>>,
    link: Option<Option<Link>>,
}

impl Admin {
    /// `first` is a token or an invitation.
    pub async fn create_user(
        &self,
        fields: UserChange,
        first: TokenRequest<'_>,
    ) -> Result<CreatedUser, Failure> {
        if fields.disabled == Some(true) {
            return Err(Failure::invalid("a new user cannot be disabled"));
        }
        let usual = self.store.settings().await?.new_users.clone();
        let checked = self.check_change(&fields, usual.pinned_model.as_ref()).await?;
        let fill = |user: &mut User| {
            set(&mut user.groups, &fields.groups);
            user.allowance = Allowance::for_newcomer(
                &usual,
                &Terms::new(user.clone(), &checked.groups).allowance,
            );
            checked.apply(user);
        };
        let name = fields.name.as_deref().unwrap_or_default();
        let (user, token) = self.store.create_user_with(name, first, fill).await?;
        let mut given = identity_fields(&user, &checked.groups);
        given.retain(|(_, value)| value != "none");
        let terms = listed([allowance_fields(&user.allowance), given].concat());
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
        let checked = self.check_change(&change, old_pin.as_ref()).await?;
        let fields = |user: &User| user_fields(user, &checked.groups);
        let apply = |user: &mut User| {
            if base.is_some_and(|base| fields(base) != fields(user)) {
                return Err(concurrent_change());
            }
            checked.apply(user);
            Ok(())
        };
        self.change_and_log(id, AuditKind::ChangeUser, fields, apply).await
    }

    pub async fn delete_user(&self, id: &UserId) -> Result<(), Failure> {
        let user = self.stored_user(id).await?;
        self.store.delete_user(id).await?;
        self.log(AuditKind::DeleteUser, &user.name, "done").await;
        Ok(())
    }

    pub async fn top_up(&self, id: &UserId, change: TopUpChange) -> Result<UserInfo, Failure> {
        let (settings, now) = (self.store.settings().await?, self.store.now());
        let limits = Terms::new(self.stored_user(id).await?, &self.store.groups().await?).allowance;
        let period = limits.reset_every.around(now, &settings.time_zone);
        let fields = |user: &User| {
            let TopUp { tokens, cost } = user.top_up_in(period);
            vec![("top-up", tokens.to_string()), ("top-up in dollars", cost.exact())]
        };
        let apply = |user: &mut User| match change {
            TopUpChange::Add(more) => user.add_top_up(more, &limits, period, now),
            TopUpChange::TakeBack(part) => user.take_back_top_up(part, period, now),
        };
        self.change_and_log(id, AuditKind::TopUp, fields, apply).await
    }

    pub async fn issue_token(
        &self,
        id: &UserId,
        request: TokenRequest<'_>,
    ) -> Result<IssuedToken, Failure> {
        tokens::issue(&self.store, self.actor.clone(), id, request).await
    }

    pub async fn revoke_token(&self, id: &UserId, token: &TokenId) -> Result<(), Failure> {
        tokens::revoke(&self.store, self.actor.clone(), id, token).await
    }

    pub async fn rotate_tokens(&self, id: &UserId) -> Result<IssuedToken, Failure> {
        let user = self.stored_user(id).await?;
        let issued = self.store.rotate_tokens(id).await?;
        self.log(AuditKind::RotateTokens, &user.name, "done").await;
        Ok(issued.into())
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

    async fn check_change<'a>(
        &self,
        change: &'a UserChange,
        old_pin: Option<&Model>,
    ) -> Result<Checked<'a>, Failure> {
        self.check_new_pin(old_pin, change.pinned_model.as_ref().and_then(Option::as_ref)).await?;
        let groups = self.store.groups().await?;
        let is_unknown = |id: &&GroupId| groups.iter().all(|group| group.id != **id);
        if let Some(id) = change.groups.iter().flatten().find(is_unknown) {
            return Err(Failure::invalid(format!("there is no group with the id {id}")));
        }
        let link = match (&change.subject, self.sign_in.issuer()) {
            (Some(Some(subject)), Some(issuer)) => Some(Some(Link::new(issuer, subject.trim()))),
            (Some(Some(_)), None) => {
                return Err(Failure::invalid("a subject needs an identity provider")
                    .hint("set OIDC_ISSUER"));
            }
            (other, _) => other.as_ref().map(|_| None),
        };
        Ok(Checked { change, groups, link })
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
}

impl Checked<'_> {
    fn apply(&self, user: &mut User) {
        let change = self.change;
        set(&mut user.name, &change.name.as_ref().map(|name| name.trim().to_owned()));
        set(&mut user.email, &change.email);
        set(&mut user.role, &change.role.map(Option::unwrap_or_default));
        set(&mut user.disabled, &change.disabled);
        set(&mut user.allowance.pinned_model, &change.pinned_model);
        set(&mut user.allowance.token_limit, &change.token_limit);
        set(&mut user.allowance.cost_limit, &change.cost_limit);
        set(&mut user.allowance.reset_every, &change.reset_every);
        set(&mut user.allowance.session_cap, &change.session_cap);
        self.link.iter().for_each(|link| user.link_to(link.clone()));
        if let Some(wanted) = &change.groups {
            // A list that was read and is sent back must not make the provider's groups lasting.
            let is_by_hand = |group: &&Arc<Group>| {
                wanted.contains(&group.id)
                    && (user.groups.contains(&group.id) || !group.has_by_claim(user))
            };
            user.groups =
                self.groups.iter().filter(is_by_hand).map(|group| group.id.clone()).collect();
        }
    }
}

fn user_fields(user: &User, groups: &[Arc<Group>]) -> Vec<Field> {
    let state = if user.disabled { "disabled" } else { "enabled" };
    let own = vec![("name", user.name.clone()), ("state", state.to_owned())];
    [own, allowance_fields(&user.allowance), identity_fields(user, groups)].concat()
}

fn identity_fields(user: &User, groups: &[Arc<Group>]) -> Vec<Field> {
    let names = groups.iter().filter(|it| user.groups.contains(&it.id)).map(|it| it.name.clone());
    vec![
        ("role", or_none(Some(user.role).filter(|role| *role != Role::User))),
        ("groups", or_none(names.reduce(|all, next| format!("{all} + {next}")))),
        ("email", or_none(user.email.as_ref())),
        ("subject", or_none(user.link.as_ref().map(|link| &link.subject))),
    ]
}
