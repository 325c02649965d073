//! News of budgets for the admin's webhook. Each is raised once, and kept until it is delivered.

use jiff::{SignedDuration, Timestamp};
use remote_llm_protocol::{Dollars, Failure, random_hex};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::codes::Expiring;
use crate::documents::{delete, put};
use crate::{Budget, Budgets, Scope, Store, Unit};

/// Each wait is twice the one before, so the last try comes after about a day and a half.
const FIRST_WAIT: SignedDuration = SignedDuration::from_secs(15);
const MOST_TRIES: u32 = 14;

/// The webhook's body.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    /// The same in each try.
    pub id: String,
    /// `budget.near` or `budget.spent`.
    pub event: String,
    /// Chat services show this field.
    pub text: String,
    /// `account`, `group` or `user`.
    pub scope: String,
    pub scope_id: Option<String>,
    pub name: String,
    pub token_limit: Option<u64>,
    pub tokens_used: u64,
    pub cost_limit: Option<Dollars>,
    pub cost_used: Dollars,
    pub reset_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    alert: Alert,
    tries: u32,
    due_at: Timestamp,
}

impl Store {
    /// A budget is told of at 80% and at its end, once for each period and limit.
    pub async fn raise_alerts(&self, budgets: &Budgets) -> Result<(), Failure> {
        for budget in budgets.iter().filter(|budget| budget.fuller().is_near_limit()) {
            let Budget { scope, period, tokens, cost, .. } = budget;
            let facts = (period.start.as_second(), tokens.limit, cost.limit, budget.is_spent());
            let key = format!("alert/{}/{facts:?}", scope.key());
            let (raised, guard) = self.get_guarded::<IgnoredAny>(Table::Codes, &key).await?;
            if raised.is_none() {
                let delivery = Delivery { alert: Alert::of(budget), tries: 0, due_at: self.now() };
                let writes = vec![
                    put(Table::Codes, key, &Expiring { expires_at: period.end, value: () }),
                    put(Table::Alerts, &delivery.alert.id, &delivery),
                ];
                self.write_if(vec![guard], writes).await?;
            }
        }
        Ok(())
    }

    /// The oldest that is due. It comes again later, unless it is finished.
    pub async fn next_alert(&self) -> Result<Option<Alert>, Failure> {
        let (mut waiting, now) = (self.values::<Delivery>(Table::Alerts, "").await?, self.now());
        waiting.sort_by_key(|delivery| delivery.due_at);
        let Some(first) = waiting.first() else { return Ok(None) };
        let (delivery, guard) =
            self.get_guarded::<Delivery>(Table::Alerts, &first.alert.id).await?;
        let Some(mut delivery) = delivery.filter(|it| it.due_at <= now) else { return Ok(None) };
        delivery.due_at = now + FIRST_WAIT * (1 << delivery.tries);
        delivery.tries += 1;
        let write = match delivery.tries < MOST_TRIES {
            true => put(Table::Alerts, &guard.key, &delivery),
            false => delete(Table::Alerts, &guard.key),
        };
        Ok(self.write_if(vec![guard], vec![write]).await?.then_some(delivery.alert))
    }

    pub async fn finish_alert(&self, alert: &Alert) -> Result<(), Failure> {
        self.write(vec![delete(Table::Alerts, &alert.id)]).await
    }
}

impl Alert {
    fn of(budget: &Budget) -> Self {
        // Slack would take these marks for a link or a mention.
        let name = budget.name.replace(['<', '>'], "");
        let (scope, scope_id, holder) = match &budget.scope {
            Scope::User(id) => ("user", Some(id.to_string()), format!("The user {name}")),
            Scope::Group(id) => ("group", Some(id.to_string()), format!("The group {name}")),
            _ => ("account", None, "The account".to_owned()),
        };
        let gauge = budget.fuller();
        let limit = match (gauge.unit, gauge.limit.unwrap_or_default()) {
            (Unit::Tokens, limit) => format!("{limit} tokens"),
            (Unit::Nanodollars, limit) => format!("${}", Dollars::from_nanos(limit).exact()),
        };
        Self {
            id: random_hex::<8>(),
            event: if gauge.is_spent() { "budget.spent" } else { "budget.near" }.to_owned(),
            text: format!("{holder} has used {}% of {limit} in remote-llm.", gauge.percent()),
            scope: scope.to_owned(),
            scope_id,
            name: budget.name.clone(),
            token_limit: budget.tokens.limit,
            tokens_used: budget.tokens.used,
            cost_limit: budget.cost.limit.map(Dollars::from_nanos),
            cost_used: Dollars::from_nanos(budget.cost.used),
            reset_at: budget.period.end,
        }
    }
}
