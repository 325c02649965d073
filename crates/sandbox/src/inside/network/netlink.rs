//! Requests to the kernel's routing and packet filter, in their wire form.

use std::io;

use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

const HEADER_BYTES: usize = 16;

#[derive(Default)]
pub struct Messages {
    bytes: Vec<u8>,
    awaited: usize,
}

impl Messages {
    /// A message that makes or changes something, and that the kernel answers.
    pub fn request(mut self, kind: u16, parts: &[&[u8]]) -> Self {
        self.awaited += 1;
        self.add(kind, libc::NLM_F_ACK | libc::NLM_F_CREATE, parts)
    }

    /// One that it answers only with an error.
    pub fn mark(self, kind: u16, body: &[u8]) -> Self {
        self.add(kind, 0, &[body])
    }

    /// Fails with the first error that the kernel gives. Routing has no `protocol`.
    pub fn send(self, protocol: Option<Protocol>) -> io::Result<()> {
        let socket = net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            protocol,
        )?;
        net::send(&socket, &self.bytes, SendFlags::empty())?;
        for _ in 0..self.awaited {
            let mut answer = [0; HEADER_BYTES + 4];
            // The kernel has answered by the time that `send` returns.
            net::recv(&socket, &mut answer, RecvFlags::DONTWAIT)?;
            let [.., a, b, c, d] = answer;
            if let error @ ..0 = i32::from_ne_bytes([a, b, c, d]) {
                return Err(io::Error::from_raw_os_error(-error));
            }
        }
        Ok(())
    }

    fn add(mut self, kind: u16, flags: i32, parts: &[&[u8]]) -> Self {
        let (body, sequence_and_sender) = (parts.concat(), [0; 8]);
        self.bytes.extend(((HEADER_BYTES + body.len()) as u32).to_ne_bytes());
        self.bytes.extend(kind.to_ne_bytes());
        self.bytes.extend(((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes());
        self.bytes.extend(sequence_and_sender);
        self.bytes.extend(body);
        self
    }
}

pub fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = (4 + value.len()) as u16;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

pub fn text(kind: u16, value: &str) -> Vec<u8> {
    attribute(kind, format!("{value}\0").as_bytes())
}

/// As the packet filter takes numbers.
pub fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}
