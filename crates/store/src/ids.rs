use remote_llm_protocol::{Failure, FailureKind, checked_id};

macro_rules! random_id {
    ($(#[$documentation:meta])* $name:ident, $kind:literal) => {
        checked_id!(
            $(#[$documentation])*
            ///
            /// It is 16 random hexadecimal digits, so it is safe in a file name and is not reused.
            $name,
            is_random_id,
            Failure,
            |_| $name::unknown()
        );

        impl $name {
            /// The failure for an id that names nothing.
            pub fn unknown() -> Failure {
                Failure::new(FailureKind::NotFound, concat!("there is no such ", $kind))
            }
        }
    };
}

random_id!(
    /// Names a user for good; the user's name can change.
    UserId, "user"
);
random_id!(
    /// Names a group for good.
    GroupId, "group"
);
random_id!(
    /// Names a token without revealing it.
    TokenId, "token"
);
random_id!(
    /// Names one call to a provider, so that reserving and settling can be repeated.
    CallId, "call"
);
random_id!(
    /// Names an order to a gateway.
    OrderId, "order"
);

fn is_random_id(value: &str) -> bool {
    value.len() == 16 && value.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sixteen_hexadecimal_digits_name_a_user() {
        let id = UserId::random();
        assert_eq!(id.as_str().parse(), Ok(id));
        for bad in ["", "ann", "0123456789abcde", "0123456789abcdef0", "0123456789abcdeg"] {
            assert_eq!(bad.parse::<UserId>(), Err(UserId::unknown()), "{bad}");
        }
    }
}
