use jiff::Timestamp;
use remote_llm_protocol::{Dollars, Failure, Model};
use remote_llm_store::{Allowance, AuditKind, Budget, Group, GroupId, Period};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Field, allowance_fields, concurrent_change, differences, dollars_or_none, listed, or_none,
    present, set,
};
use crate::Admin;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupInfo {
    pub id: GroupId,
    pub name: String,
    pub token_limit: Option<u64>,
    pub cost_limit: Option<Dollars>,
    #[schema(value_type = String)]
    pub reset_every: Period,
    pub models: Vec<Model>,
    pub member_defaults: Allowance,
    pub provider_group: Option<String>,
    /// How many users are in it.
    pub members: u64,
    /// By its members in this period, with cache reads at their weight.
    pub tokens_used: u64,
    pub cost_used: Dollars,
    #[schema(value_type = String, format = DateTime)]
    pub reset_at: Timestamp,
    #[serde(skip)]
    pub budget: Budget,
}

/// A field that is left out keeps its value. `null` clears it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GroupChange {
    /// Needed for a new group.
    #[schema(min_length = 1, max_length = 64)]
    pub name: Option<String>,
    /// For all members together.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub token_limit: Option<Option<u64>>,
    /// For all members together, in US dollars.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Dollars>)]
    pub cost_limit: Option<Option<Dollars>>,
    #[schema(value_type = Option<String>, examples("month", "12h"))]
    pub reset_every: Option<Period>,
    /// The agents and models that members may use. An empty list restricts nobody.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<Model>>, max_items = 100)]
    pub models: Option<Option<Vec<Model>>>,
    /// What holds for each member who has no such value of their own.
    pub member_defaults: Option<Allowance>,
    /// Whoever has this in the identity provider's claim is a member. Unless given, the name.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub provider_group: Option<Option<String>>,
}

impl Admin {
    pub async fn groups(&self) -> Result<Vec<GroupInfo>, Failure> {
        let (groups, users) = (self.store.groups().await?, self.store.users().await?);
        let (settings, now) = (self.store.settings().await?, self.store.now());
        let mut budgets =
            Vec::from_iter(groups.iter().map(|it| Budget::of_group(it, &settings, now)));
        self.store.measure(&mut budgets, &settings).await?;
        let described = groups.iter().zip(budgets).map(|(group, budget)| GroupInfo {
            id: group.id.clone(),
            name: group.name.clone(),
            token_limit: group.token_limit,
            cost_limit: group.cost_limit,
            reset_every: group.reset_every,
            models: group.models.clone(),
            member_defaults: group.member_defaults.clone(),
            provider_group: group.provider_group.clone(),
            members: users.iter().filter(|user| group.has(user)).count() as u64,
            tokens_used: budget.tokens.used,
            cost_used: Dollars::from_nanos(budget.cost.used),
            reset_at: budget.period.end,
            budget,
        });
        Ok(described.collect())
    }

    pub async fn group(&self, id: &GroupId) -> Result<GroupInfo, Failure> {
        self.groups().await?.into_iter().find(|group| group.id == *id).ok_or_else(GroupId::unknown)
    }

    pub async fn stored_group(&self, id: &GroupId) -> Result<Group, Failure> {
        let groups = self.store.groups().await?;
        groups
            .iter()
            .find(|group| group.id == *id)
            .map(|it| (**it).clone())
            .ok_or_else(GroupId::unknown)
    }

    pub async fn create_group(&self, fields: GroupChange) -> Result<GroupInfo, Failure> {
        let blank = Group::named(fields.name.as_deref().unwrap_or_default());
        let group = self.checked(&fields, &blank).await?;
        self.store.replace_group(&group.id, |_| Ok(Some(group.clone()))).await?;
        self.log_changes(AuditKind::CreateGroup, &group.name, listed(group_fields(&group))).await;
        self.group(&group.id).await
    }

    /// With a `base`, the change is refused unless the group is still like that.
    pub async fn change_group(
        &self,
        id: &GroupId,
        change: GroupChange,
        base: Option<&Group>,
    ) -> Result<GroupInfo, Failure> {
        self.checked(&change, &self.stored_group(id).await?).await?;
        let replace = |old: Option<&Group>| match old.ok_or_else(GroupId::unknown)? {
            old if base.is_some_and(|base| base != old) => Err(concurrent_change()),
            old => Ok(Some(change.applied_to(old))),
        };
        if let (Some(old), Some(new)) = self.store.replace_group(id, replace).await? {
            let changes = differences(group_fields(&old), group_fields(&new));
            self.log_changes(AuditKind::ChangeGroup, &old.name, changes).await;
        }
        self.group(id).await
    }

    pub async fn delete_group(&self, id: &GroupId) -> Result<(), Failure> {
        let (old, _) = self.store.replace_group(id, |_| Ok(None)).await?;
        self.log(AuditKind::DeleteGroup, old.ok_or_else(GroupId::unknown)?.name, "done").await;
        Ok(())
    }

    /// The group after the change, unless that names an agent which no gateway has.
    async fn checked(&self, change: &GroupChange, old: &Group) -> Result<Group, Failure> {
        let new = change.applied_to(old);
        for model in new.models.iter().filter(|model| !old.models.contains(model)) {
            self.check_new_pin(None, Some(model)).await?;
        }
        let [old_pin, new_pin] = [old, &new].map(|it| it.member_defaults.pinned_model.as_ref());
        self.check_new_pin(old_pin, new_pin).await?;
        Ok(new)
    }
}

impl GroupChange {
    fn applied_to(&self, old: &Group) -> Group {
        let mut group = old.clone();
        set(&mut group.name, &self.name.as_ref().map(|name| name.trim().to_owned()));
        set(&mut group.token_limit, &self.token_limit);
        set(&mut group.cost_limit, &self.cost_limit);
        set(&mut group.reset_every, &self.reset_every);
        set(&mut group.models, &self.models.clone().map(Option::unwrap_or_default));
        set(&mut group.member_defaults, &self.member_defaults);
        set(&mut group.provider_group, &self.provider_group);
        group
    }
}

fn group_fields(group: &Group) -> Vec<Field> {
    let models =
        group.models.iter().map(Model::to_string).reduce(|all, next| format!("{all} {next}"));
    vec![
        ("name", group.name.clone()),
        ("limit", or_none(group.token_limit)),
        ("budget", dollars_or_none(group.cost_limit)),
        ("period", group.reset_every.to_string()),
        ("models", models.unwrap_or_else(|| "any".to_owned())),
        ("provider's group", or_none(group.provider_group.as_ref())),
        (
            "for each member",
            format!("({})", listed(allowance_fields(&group.member_defaults)).join(", ")),
        ),
    ]
}
