//! What a user may use above their limits, for one period.

use jiff::Timestamp;
use remote_llm_protocol::{Dollars, Failure};
use serde::{Deserialize, Serialize};

use crate::budgets::check_limits;
use crate::{Allowance, Span, User};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TopUp {
    pub tokens: u64,
    #[serde(default)]
    pub cost: Dollars,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Granted {
    #[serde(flatten)]
    amount: TopUp,
    at: Timestamp,
}

impl User {
    pub fn top_up_in(&self, period: Span) -> TopUp {
        self.top_up
            .filter(|granted| period.contains(granted.at))
            .map(|it| it.amount)
            .unwrap_or_default()
    }

    /// `limits` are those in force for the user, and `period` is theirs around `at`.
    pub fn add_top_up(
        &mut self,
        more: TopUp,
        limits: &Allowance,
        period: Span,
        at: Timestamp,
    ) -> Result<(), Failure> {
        if !limits.is_limited() {
            return Err(Failure::invalid("a user without a limit needs no top-up"));
        }
        if more.tokens > 0 && limits.token_limit.is_none() {
            return Err(Failure::invalid("this user's limit is in dollars, not tokens"));
        }
        if more.cost > Dollars::ZERO && limits.cost_limit.is_none() {
            return Err(Failure::invalid("this user's limit is in tokens, not dollars"));
        }
        let TopUp { tokens, cost } = self.top_up_in(period);
        let amount = TopUp { tokens: tokens.saturating_add(more.tokens), cost: cost + more.cost };
        self.top_up = Some(Granted { amount, at });
        check_limits(Some(amount.tokens), Some(amount.cost))
    }

    /// Takes back a `part` of the period's top-up, or else all of it.
    pub fn take_back_top_up(
        &mut self,
        part: Option<TopUp>,
        period: Span,
        at: Timestamp,
    ) -> Result<(), Failure> {
        let granted = self.top_up_in(period);
        let part = part.unwrap_or(granted);
        let only =
            |amount: String| Failure::invalid(format!("this period's top-up is only {amount}"));
        let tokens = granted
            .tokens
            .checked_sub(part.tokens)
            .ok_or_else(|| only(granted.tokens.to_string()))?;
        if part.cost > granted.cost {
            return Err(only(granted.cost.to_string()));
        }
        let amount = TopUp { tokens, cost: granted.cost - part.cost };
        self.top_up = (amount != TopUp::default()).then_some(Granted { amount, at });
        Ok(())
    }
}
