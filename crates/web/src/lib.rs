//! What the gateway, the api and the admin share as HTTP services: authentication, paging and
//! problems, and the views of a user's account that more than one of them serves.

pub mod account;
pub mod openapi;
pub mod site;
pub mod tokens;
pub mod usage;

mod counts;
mod extract;
mod problem;
mod throttle;

pub use counts::UserCounts;
pub use extract::{
    Authenticated, JsonBody, Paging, PathParameters, QueryParameters, bearer_token, cookie,
};
pub use problem::{Answer, ApiError, sentence, with_problem_fallbacks};
pub use throttle::{PeerAddress, Throttle};
