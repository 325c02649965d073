//! The user's page through the shipped nginx, which spreads its requests over two gateways.

use super::stack::{Stack, in_own_network};
use crate::browser::journey::Journey;

#[tokio::test]
async fn a_turn_is_answered_read_and_followed_up_on_a_phone() {
    if !in_own_network().await {
        return;
    }
    let stack = Stack::start(&[]).await;
    let (project, _) = stack.new_project("ann").await;
    Journey::with_gpt(&project, &stack.provider).run().await;
}
