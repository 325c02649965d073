//! What the server and the init say to each other: JSON packets that can carry descriptors.
//!
//! A request that needs an answer brings its own socket for it, so answers need no routing, and a
//! caller that gives up leaves nothing behind.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use remote_llm_protocol::Failure;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::net::UnixDatagram;

use crate::{Command, Layout, Limits, Share, Signal};

/// The server's file may be replaced while it runs, so the init can be of another version.
pub const VERSION: u32 = 3;

/// Fits the kernel's default socket buffer.
const MAX_PACKET_BYTES: usize = 192 << 10;
const MAX_DESCRIPTORS: usize = 4;

/// The first packet, read before bubblewrap runs.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub enabled: bool,
    pub layout: Layout,
    pub hidden: Vec<PathBuf>,
    pub limits: Limits,
}

/// The first descriptor of each request but `Signal` is the socket for its replies.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Without limits, the init is not in a sandbox.
    Begin {
        limits: Option<(Limits, Share)>,
        allowances: Vec<(String, u64)>,
        over_disk_limit: bool,
    },
    /// Brings standard input, output and error. `Exited` follows `Done`.
    Spawn {
        id: u64,
        command: Command,
    },
    Signal {
        id: u64,
        signal: Signal,
    },
    /// The reply brings a new TCP socket of the sandbox's network.
    Socket,
    /// The same for IPv6.
    Socket6,
    /// The reply brings the two ends of a new terminal.
    Terminal,
    ListeningPorts,
    /// The reply brings the two sockets of an `Intercept`, or is `Unable`.
    Intercept,
    MeasureDisk,
    Look(Look),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// The sandbox has begun, but without one of its limits.
    Unbounded(String),
    Unable(String),
    Failed(Failure),
    Exited(i32),
    Ports(Vec<u16>),
    DiskBytes(u64),
    Usage(Usage),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Look {
    /// May overstate the memory, and leaves out inotify. Given what the user's `others` keep busy,
    /// it also evens out the CPU.
    Quick {
        others: Option<Busy>,
    },
    Thorough,
}

/// What a sandbox holds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub threads: u64,
    pub memory_bytes: u64,
    /// The part of that which is in memory filesystems and memory files.
    pub shared_bytes: u64,
    /// It may hold shared memory that cannot be measured.
    pub has_blind_spot: bool,
    pub inotify_instances: u64,
    pub inotify_watches: u64,
    pub busy: Busy,
}

/// How many threads want the CPU, and in how many process sessions.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Busy {
    pub threads: u64,
    pub sessions: u64,
}

pub struct Packet<T> {
    pub message: T,
    pub descriptors: Vec<OwnedFd>,
}

/// The server's end of a socket.
pub struct Channel(UnixDatagram);

impl Channel {
    /// Also gives the other end, which blocks.
    pub fn open() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        Ok((Self(UnixDatagram::from_std(ours.into())?), theirs))
    }

    pub async fn send(
        &self,
        message: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        self.0.async_io(Interest::WRITABLE, || send(self, message, descriptors)).await
    }

    pub async fn receive(&self) -> io::Result<Option<Packet<Reply>>> {
        self.0.async_io(Interest::READABLE, || receive(self)).await
    }

    pub fn close(&self) {
        // It fails only when the other end is gone already.
        let _ = net::shutdown(&self.0, net::Shutdown::Both);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn send(
    socket: impl AsFd,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let bytes = serde_json::to_vec(message)?;
    if bytes.len() > MAX_PACKET_BYTES {
        let text = format!("the command and its variables exceed {} KiB", MAX_PACKET_BYTES >> 10);
        return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(descriptors));
    net::sendmsg(socket, &[IoSlice::new(&bytes)], &mut rights, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Gives `None` once the other end has closed.
pub fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<Option<Packet<T>>> {
    let mut bytes = vec![0; MAX_PACKET_BYTES];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        let buffers = &mut [IoSliceMut::new(&mut bytes)];
        net::recvmsg(&socket, buffers, &mut rights, RecvFlags::CMSG_CLOEXEC)
    })?;
    if received.bytes == 0 {
        return Ok(None);
    }
    let mut descriptors = Vec::new();
    for part in rights.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = part {
            descriptors.extend(passed);
        }
    }
    Ok(Some(Packet { message: serde_json::from_slice(&bytes[..received.bytes])?, descriptors }))
}
