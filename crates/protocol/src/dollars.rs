use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Failure;

const NANOS: u64 = 1_000_000_000;

/// US dollars. They are kept as whole billionths, so sums are exact.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(try_from = "f64", into = "f64")]
#[schema(value_type = f64)]
pub struct Dollars(u64);

impl Dollars {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub const fn whole(dollars: u64) -> Self {
        Self(dollars.saturating_mul(NANOS))
    }

    pub const fn nanos(self) -> u64 {
        self.0
    }

    /// The whole dollars, and the billionths beyond them.
    pub const fn parts(self) -> (u64, u64) {
        (self.0 / NANOS, self.0 % NANOS)
    }

    /// Every digit and no sign, such as `12.005`.
    pub fn exact(self) -> String {
        let (whole, nanos) = self.parts();
        format!("{whole}.{nanos:09}").trim_end_matches('0').trim_end_matches('.').to_owned()
    }
}

impl TryFrom<f64> for Dollars {
    type Error = Failure;

    fn try_from(dollars: f64) -> Result<Self, Failure> {
        match dollars >= 0.0 {
            true => Ok(Self((dollars * NANOS as f64).round() as u64)),
            false => Err(Failure::invalid("an amount of dollars cannot be negative")),
        }
    }
}

impl From<Dollars> for f64 {
    fn from(dollars: Dollars) -> Self {
        dollars.0 as f64 / NANOS as f64
    }
}

impl Add for Dollars {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Never less than nothing.
impl Sub for Dollars {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// To the cent, such as `$1,200.50`.
impl fmt::Display for Dollars {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.saturating_add(NANOS / 200) / (NANOS / 100) {
            0 if self.0 > 0 => formatter.write_str("<$0.01"),
            cents => {
                write!(formatter, "${}.{:02}", crate::figures::grouped(cents / 100), cents % 100)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Dollars {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn sums_have_no_error_of_rounding() {
        assert_eq!(serde_json::to_string(&(read("0.1") + read("0.2"))).unwrap(), "0.3");
        let many = std::iter::repeat_n(read("0.000000007"), 1_000_000).fold(read("100"), Add::add);
        assert_eq!(many.exact(), "100.007");
        assert!(serde_json::from_str::<Dollars>("-1").is_err());
    }

    #[test]
    fn an_amount_is_shown_to_the_cent() {
        let shown = ["0", "0.004", "0.005", "10", "1200.499"].map(|json| read(json).to_string());
        assert_eq!(shown, ["$0.00", "<$0.01", "$0.01", "$10.00", "$1,200.50"]);
        assert_eq!(["0", "10"].map(|json| read(json).exact()), ["0", "10"]);
    }
}
