//! Which gateway is to have a user. Pure.

use remote_llm_store::LiveNode;

/// For a user who has no gateway. Staying where the load balancer sent them spreads users evenly
/// even when many arrive before any has taken memory.
pub fn for_new_user<'a>(here: &'a str, live: &'a [LiveNode]) -> &'a str {
    match roomiest(live) {
        Some(best) if room_of(here, live) < best.room.div_ceil(2) => &best.name,
        _ => here,
    }
}

/// Where a gateway that is full, or stops, sends its users.
pub fn for_relief<'a>(here: &str, live: &'a [LiveNode]) -> Option<&'a str> {
    roomiest(live).filter(|_| room_of(here, live) == 0).map(|node| node.name.as_str())
}

fn roomiest(live: &[LiveNode]) -> Option<&LiveNode> {
    live.iter().filter(|node| node.room > 0).max_by_key(|node| node.room)
}

fn room_of(name: &str, live: &[LiveNode]) -> u64 {
    live.iter().find(|node| node.name == name).map_or(0, |node| node.room)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_go_where_there_is_room_and_leave_only_a_full_gateway() {
        for (rooms, new, relief) in [
            ([10, 10, 10], "a", None),
            ([6, 10, 0], "a", None),
            ([4, 5, 10], "c", None),
            ([0, 1, 0], "b", Some("b")),
            ([0, 0, 0], "a", None),
        ] {
            let node =
                |(name, room): (&str, u64)| LiveNode { name: name.into(), url: "".into(), room };
            let live: Vec<_> = ["a", "b", "c"].into_iter().zip(rooms).map(node).collect();
            assert_eq!((for_new_user("a", &live), for_relief("a", &live)), (new, relief));
        }
    }
}
