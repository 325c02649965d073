use std::time::Duration;

use futures_util::future::join_all;
use remote_llm_protocol::http::SessionInfo;
use remote_llm_protocol::{FailureKind, SessionId};
use remote_llm_store::{ListedSession, LiveNode, NodeStatus, Order, UserId};

use crate::fixture::Fixture;

crate::on_every_backend!(
    one_node_gets_a_user_and_keeps_them_while_its_lease_is_live,
    an_unclaimed_user_is_where_their_session_is_and_their_orders_follow_them,
    an_order_waits_for_the_nodes_that_it_concerns,
    two_users_with_one_session_id_have_two_sessions,
);

const LONG: Duration = Duration::from_secs(3600);

async fn open_session(fixture: &Fixture, user: &UserId, id: &SessionId, node: &str) {
    let (id, label, active_at) = (id.clone(), "shop".into(), fixture.store.now());
    let info = SessionInfo {
        id,
        project: None,
        label,
        running: None,
        active_at,
        disk_bytes: 0,
        waiting: None,
    };
    let record = ListedSession {
        user: user.clone(),
        node: node.into(),
        info,
        model: None,
        is_job: false,
        is_unfinished_job: false,
    };
    fixture.store.put_session(&record).await.unwrap();
}

fn node(name: &str) -> LiveNode {
    LiveNode { name: name.into(), url: "http://node.test".into(), room: 7 }
}

async fn one_node_gets_a_user_and_keeps_them_while_its_lease_is_live(fixture: Fixture) {
    let (store, user) = (&fixture.store, UserId::random());
    let nodes = [(store, "one"), (&fixture.other, "two")];
    for was_live in [false, true] {
        for (store, name) in nodes {
            assert_eq!(store.renew_node(&node(name), LONG).await, Ok(was_live));
        }
    }
    assert_eq!(store.live_nodes().await, Ok(vec![node("one"), node("two")]));
    let claims = join_all(nodes.map(|(store, node)| store.claim(&user, node))).await;
    assert_eq!(claims[0], claims[1]);
    let first = claims[0].clone().unwrap();

    fixture.set_time("2030-01-01T00:00Z");
    assert_eq!(store.claim(&user, "three").await.unwrap(), first, "a node's clock is no judge");

    store.renew_node(&node(&first), Duration::ZERO).await.unwrap();
    assert_eq!(store.live_nodes().await.unwrap().len(), 1);
    assert_eq!(store.claim(&user, "three").await.unwrap(), "three");
    assert_eq!(store.renew_node(&node(&first), LONG).await, Ok(false));
    store.hand_over(&user, &first, "four").await.unwrap();
    assert_eq!(fixture.other.owners().await, Ok([(user, "three".into())].into()));
}

async fn an_unclaimed_user_is_where_their_session_is_and_their_orders_follow_them(
    fixture: Fixture,
) {
    let (store, user, id) = (&fixture.store, fixture.user("ci", None).await, SessionId::random());
    open_session(&fixture, &user, &id, "one").await;
    store.renew_node(&node("one"), LONG).await.unwrap();
    assert_eq!(store.claim(&user, "two").await.unwrap(), "one");

    store.order(Order::DeleteSession(user.clone(), id)).await.unwrap();
    store.claim(&user, "one").await.unwrap();
    store.hand_over(&user, "one", "two").await.unwrap();
    assert_eq!(store.orders("one").await.unwrap(), []);
    assert_eq!(store.orders("two").await.unwrap().len(), 1);

    store.delete_user(&user).await.unwrap();
    assert_eq!(store.owner(&user).await, Ok(None));
}

async fn an_order_waits_for_the_nodes_that_it_concerns(fixture: Fixture) {
    let (store, user, id) = (&fixture.store, fixture.user("ci", None).await, SessionId::random());
    let stop = Order::StopSession(user.clone(), id.clone());
    assert_eq!(store.order(stop.clone()).await.unwrap_err().kind, FailureKind::NotFound);

    open_session(&fixture, &user, &id, "one").await;
    store
        .publish_status(&NodeStatus { node: "two".into(), ..NodeStatus::default() })
        .await
        .unwrap();
    store.order(stop.clone()).await.unwrap();
    assert_eq!(fixture.other.orders("two").await.unwrap(), []);
    let (number, order) = fixture.other.orders("one").await.unwrap().remove(0);
    assert_eq!(order, stop);
    fixture.other.finish_order(&number).await.unwrap();

    store.delete_user(&user).await.unwrap();
    for node in ["one", "two"] {
        let orders = fixture.other.orders(node).await.unwrap().into_iter();
        assert!(orders.map(|(_, order)| order).eq([Order::DeleteUser(user.clone())]));
    }
}

async fn two_users_with_one_session_id_have_two_sessions(fixture: Fixture) {
    let (users, id) = ([UserId::random(), UserId::random()], SessionId::random());
    for user in &users {
        open_session(&fixture, user, &id, "one").await;
    }
    let count = async |user| fixture.other.sessions(user).await.unwrap().len();
    assert_eq!((count(None).await, count(Some(&users[0])).await), (2, 1));
    fixture.store.remove_session(&users[0], &id).await.unwrap();
    assert_eq!((count(Some(&users[0])).await, count(Some(&users[1])).await), (0, 1));
}
