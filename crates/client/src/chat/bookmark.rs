//! How far a chat's log has been read.

#[derive(Default)]
pub struct Bookmark {
    on_earlier_sockets: Option<u64>,
    on_this_socket: Option<u64>,
}

impl Bookmark {
    /// The event after which a new socket goes on.
    pub fn resume(&mut self) -> Option<u64> {
        self.on_earlier_sockets = self.on_this_socket.take().or(self.on_earlier_sockets);
        self.on_earlier_sockets
    }

    pub fn saw(&mut self, event: Option<u64>) {
        self.on_this_socket = self.on_this_socket.max(event);
    }

    /// Takes the log's end as the chat's opening had it, and says whether the log has been lost.
    /// The prompt rides in the same flight, so its first events may have come before this.
    pub fn opened(&mut self, last_event: u64) -> bool {
        self.saw(Some(last_event));
        last_event == 0 && self.on_earlier_sockets > Some(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_that_overtake_the_opening_are_no_loss_and_are_not_asked_for_again() {
        let mut bookmark = Bookmark::default();
        assert_eq!(bookmark.resume(), None);
        bookmark.saw(Some(2));
        assert!(!bookmark.opened(0));
        assert_eq!(bookmark.resume(), Some(2));
        assert_eq!(bookmark.resume(), Some(2));
    }

    #[test]
    fn a_log_that_starts_anew_is_followed_from_its_start() {
        let mut bookmark = Bookmark::default();
        bookmark.saw(Some(40));
        bookmark.resume();
        bookmark.saw(Some(1));
        assert!(bookmark.opened(0));
        assert_eq!(bookmark.resume(), Some(1));
    }
}
