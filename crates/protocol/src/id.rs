//! What all ids have in common, the store's too.

/// Defines a string that `$is_valid` has passed. `$refuse` makes the error for any other.
#[macro_export]
macro_rules! checked_id {
    ($(#[$attribute:meta])* $name:ident, $is_valid:path, $error:ty, $refuse:expr) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(try_from = "String")]
        $(#[$attribute])*
        pub struct $name(String);

        impl $name {
            /// 16 hexadecimal digits.
            pub fn random() -> Self {
                Self($crate::random_hex::<8>())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = $error;

            fn try_from(value: String) -> Result<Self, $error> {
                let refuse: fn(&str) -> $error = $refuse;
                if $is_valid(&value) { Ok(Self(value)) } else { Err(refuse(&value)) }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $error;

            fn from_str(value: &str) -> Result<Self, $error> {
                value.to_owned().try_into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

/// `BYTES` bytes from the system's random source, in hexadecimal.
pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    hex::encode(bytes)
}
