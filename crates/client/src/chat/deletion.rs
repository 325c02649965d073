use remote_llm_protocol::Failure;
use remote_llm_protocol::http::ChatInfo;

use super::frames::{self, Incoming};
use crate::Http;
use crate::socket::{Heartbeat, Socket};

impl Http {
    /// Cancels the chat's turn and removes its transcript. The session keeps its copy, and goes on
    /// offering the changes that have not come back.
    pub async fn delete_chat(&self, chat: &ChatInfo) -> Result<(), Failure> {
        let mut socket = Socket::connect(self, &chat.session).await?;
        socket.send(frames::delete(&chat.id));
        loop {
            if let Incoming::Deleted(result) = frames::read(&socket.next(Heartbeat::ERRAND).await?)?
            {
                socket.close().await;
                return result;
            }
        }
    }
}
