use futures_util::future::join_all;
use remote_llm_protocol::Dollars;
use remote_llm_store::{Admission, Allowance, Period, UserId};

use crate::fixture::{Fixture, call, output, reserve, verdict};

crate::on_every_backend!(
    parallel_calls_of_several_members_overshoot_by_one_at_most,
    under_a_budget_in_dollars_a_model_needs_a_price,
    a_call_stays_with_the_groups_of_its_time,
    defaults_hold_where_a_member_has_no_value,
    an_alert_is_raised_once_and_tried_until_it_is_taken,
);

const SPENT: &str = "web spent until 2027-04-01T00:00:00Z";

/// A token of output costs a dollar.
async fn web_with_ten_dollars(fixture: &Fixture) -> [UserId; 2] {
    fixture.set_output_price(1_000_000.0).await;
    let users = [fixture.user("ann", None).await, fixture.user("bob", None).await];
    fixture.group("web", &users, |group| group.cost_limit = Some(Dollars::whole(10))).await;
    users
}

async fn parallel_calls_of_several_members_overshoot_by_one_at_most(fixture: Fixture) {
    let users = web_with_ten_dollars(&fixture).await;
    let attempts = (0..50).map(async |number| {
        let (store, mut call) =
            ([&fixture.store, &fixture.other][number % 2], call(&users[number / 25], 4));
        loop {
            match verdict(store, &mut call).await.as_str() {
                "wait" => {}
                SPENT => return false,
                _ => return store.settle(&call, Some(output(4))).await.is_ok(),
            }
        }
    });
    assert_eq!(join_all(attempts).await.into_iter().filter(|ran| *ran).count(), 3);
    assert_eq!(fixture.probe(&fixture.user("outsider", None).await).await, "granted");
}

async fn under_a_budget_in_dollars_a_model_needs_a_price(fixture: Fixture) {
    let [member, _] = web_with_ten_dollars(&fixture).await;
    for (user, is_refused) in [(member, true), (fixture.user("outsider", None).await, false)] {
        let admission = fixture.other.reserve(&mut call(&user, 1), |_| Ok("unknown".into())).await;
        let refusal =
            matches!(admission, Ok(Admission::Forbidden(it)) if it.message.contains("no price"));
        assert_eq!(refusal, is_refused);
    }
}

async fn a_call_stays_with_the_groups_of_its_time(fixture: Fixture) {
    let [ann, bob] = web_with_ten_dollars(&fixture).await;
    let mut running = call(&ann, 10);
    reserve(&fixture.store, &mut running).await.unwrap();
    fixture.change(&ann, |user| user.groups.clear()).await;
    assert_eq!([fixture.probe(&ann).await, fixture.probe(&bob).await], ["granted", "wait"]);

    fixture.store.settle(&running, Some(output(9))).await.unwrap();
    let me = fixture.other.me(&bob).await.unwrap();
    assert_eq!(
        (me.cost_limit, me.cost_used, me.near_limit),
        (Some(Dollars::whole(1)), Dollars::ZERO, true)
    );
    let web = fixture.store.groups().await.unwrap().remove(0);
    fixture.store.replace_group(&web.id, |_| Ok(None)).await.unwrap();
    assert_eq!(fixture.other.me(&bob).await.unwrap().cost_limit, None);
}

async fn defaults_hold_where_a_member_has_no_value(fixture: Fixture) {
    let users = [fixture.user("ann", None).await, fixture.user("bob", Some(5)).await];
    let (cost_limit, session_cap) = (Some(Dollars::whole(3)), Some(2));
    let defaults =
        Allowance { cost_limit, session_cap, reset_every: Period::Day, ..Allowance::default() };
    fixture.group("web", &users, |group| group.member_defaults = defaults.clone()).await;
    let in_force = async |user| fixture.other.terms(user).await.unwrap().unwrap().allowance.clone();
    assert_eq!(in_force(&users[0]).await, defaults);
    assert_eq!(
        in_force(&users[1]).await,
        Allowance { token_limit: Some(5), session_cap, ..Allowance::default() }
    );
}

async fn an_alert_is_raised_once_and_tried_until_it_is_taken(fixture: Fixture) {
    let ([ann, _], store) = (web_with_ten_dollars(&fixture).await, &fixture.store);
    let spend = async |dollars| {
        fixture.spend(&ann, output(dollars)).await;
        let (terms, settings) =
            (store.terms(&ann).await.unwrap().unwrap(), store.settings().await.unwrap());
        let budgets = store.budgets(&terms, &settings).await.unwrap();
        join_all([store, &fixture.other].map(|store| store.raise_alerts(&budgets))).await;
        fixture.other.next_alert().await.unwrap()
    };
    assert!(spend(7).await.is_none());
    let near = spend(1).await.unwrap();
    assert_eq!(near.text, "The group web has used 80% of $10 in remote-llm.");
    assert!(spend(1).await.is_none());

    fixture.set_time("2027-03-10T12:01Z");
    assert_eq!(store.next_alert().await.unwrap().unwrap().id, near.id);
    store.finish_alert(&near).await.unwrap();
    fixture.set_time("2027-03-11T12:00Z");
    assert_eq!(spend(1).await.unwrap().event, "budget.spent");
    assert!(store.next_alert().await.unwrap().is_none());
}
